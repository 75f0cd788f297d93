"""The releaser knows the operator by its namespace, where no tenant can write."""

import pytest

from outlast.installers.manager import deployment
from testkit.harness.waiting import eventually
from tests.cluster.releaser.test_releaser import installed  # noqa: F401


@pytest.mark.exclusive
@pytest.mark.cannot("Keep the releaser waiting with a look-alike Deployment")
def test_a_look_alike_deployment_does_not_hold_up_an_uninstall(installed, editor, operator):  # noqa: F811
    editor.apply({**deployment(editor.namespace), "spec": {**deployment()["spec"], "replicas": 0}})
    installed.start_releaser()
    operator.stop()
    installed.uninstall()
    eventually(installed.has_left)
