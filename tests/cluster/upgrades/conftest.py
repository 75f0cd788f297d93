import itertools

import pytest

from testkit.harness.waiting import eventually
from tests.cluster.upgrades.installs import documents


@pytest.fixture
def install(publish, create_operand, namespace):
    """Installs some manifests. Gives the Operand once it is Ready, and a function that moves it to other manifests."""

    def install(objects, privileged=False, **spec):
        privileges = {"clusterScoped": True, "allowedNamespaces": [namespace]} if privileged else {}
        template = publish(documents(objects, "hello"), **privileges)
        hello = create_operand(template, version="*", **spec)
        hello.wait("Ready")
        majors = itertools.count(2)

        def upgrade(objects, wait=True):
            version = f"{next(majors)}.0.0"
            template.release(version, documents(objects, "hello"))
            if wait:
                eventually(lambda: hello.installed_version() == version and hello.is_ready())

        return hello, upgrade

    return install
