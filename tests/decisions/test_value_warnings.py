"""When a tenant is told of old names and deprecated values, on the in-memory stand-in for the cluster."""

from outlast.decisions.operand.actions import Rest
from tests.decisions.operand.model import Model

WARNING = "values.old is now called values.new"


class Renaming(Model):
    def _render(self, version, seen):
        renamed = version != "1.0.0" and "old" in seen.spec.values
        return super()._render(version, seen).but(warnings=[WARNING] if renamed else [])


def test_a_tenant_is_told_once_for_each_render_and_never_at_rest():
    model, told = Renaming(), []

    def listen(tenant, action, seen):
        if isinstance(action, Rest):
            told.extend(n.message for n in seen.notices if n.reason == "DeprecatedValues" and n.warning)

    model.watchers.append(listen)
    model.publish("1.0.0")
    tenant = model.create(values={"old": 1})
    model.run()
    assert told == []
    model.publish("1.1.0")
    model.run()
    assert (told, tenant.record.current.warnings) == ([WARNING], [WARNING])
    model.restart()
    model.change(tenant, settings="2")
    model.run(3600)
    assert told == [WARNING]
    model.edit(tenant, timeout="20m")  # it renders the same objects
    model.run()
    assert told == [WARNING] * 2
    model.edit(tenant, values={"new": 1})
    model.run()
    assert (told, tenant.record.current.warnings) == ([WARNING] * 2, [])
