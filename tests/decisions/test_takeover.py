"""What stops an adoption, and when two CRDs count as the same."""

import pytest

from outlast.api.objects import Key
from outlast.decisions.crds import same_schema, serves_all
from outlast.decisions.takeover import deliverer_of, why_not_settled

SHOP = Key("store", "shop")


@pytest.mark.parametrize(
    ("status", "revision", "advice"),
    [
        ("pending-install", 1, "`helm rollback shop -n store 1`"),
        ("pending-upgrade", 3, "Wait until Helm has finished"),
        ("pending-rollback", 3, "`helm rollback shop -n store`"),
        ("failed", 2, "Mend it with `helm upgrade`"),
        ("uninstalled", 2, "nothing to adopt"),
    ],
)
def test_only_a_deployed_release_is_adopted(status, revision, advice):
    assert advice in why_not_settled(SHOP, status, revision)
    assert why_not_settled(SHOP, "deployed", revision) is None


@pytest.mark.parametrize(
    ("metadata", "named"),
    [
        ({"labels": {"app.kubernetes.io/instance": "a"}, "managedFields": [{"manager": "helm"}]}, "None"),
        ({"labels": {"helm.toolkit.fluxcd.io/name": "a", "helm.toolkit.fluxcd.io/namespace": "b"}}, "HelmRelease b/a"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "a"}}, "Flux's Kustomization a"),
        ({"annotations": {"argocd.argoproj.io/tracking-id": "b_a:/Service:x/y"}}, "Argo CD's Application b/a"),
        ({"labels": {"argocd.argoproj.io/instance": "a"}}, "Argo CD's Application a"),
        ({"labels": {"app.kubernetes.io/instance": "a"}, "managedFields": [{"manager": "argocd-controller"}]}, "ion a"),
    ],
)
def test_flux_and_argo_cd_are_known_by_their_marks(metadata, named):
    assert str(deliverer_of({"metadata": metadata})).endswith(named)


def crd(*names, **schema):
    versions = [{"name": name, "served": True, "schema": {"openAPIV3Schema": schema}} for name in names or ["v1"]]
    return {"spec": {"scope": "Namespaced", "names": {"kind": "Widget"}, "versions": versions}}


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (crd(description="a", nullable=False, required=[]), crd(), True),
        (crd(properties={"description": {"type": "string"}}), crd(properties={"other": {"type": "string"}}), False),
        (crd(properties={"description": {}}), crd(), False),
        (crd(minimum=0), crd(), False),
        (crd(default=False), crd(), False),
        (crd("v1", "v2"), crd("v1"), False),
    ],
)
def test_crds_are_the_same_but_for_descriptions_and_what_the_server_drops(first, second, same):
    assert same_schema(first, second) is same


def test_a_shared_crd_must_go_on_serving_our_versions():
    assert serves_all(crd("v1", "v2"), crd("v1")) and not serves_all(crd("v2"), crd("v1"))
