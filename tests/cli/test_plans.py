"""How a plan words, groups and shows its changes."""

from outlast.admin.diff import Difference
from outlast.admin.plan.grouping import Forecast, grouped
from outlast.admin.plan.reach import Plan
from outlast.admin.plan.wording import lines_of
from outlast.api.objects import Key, Ref
from outlast.cli import plans


def test_names_are_set_aside_only_where_that_makes_changes_equal():
    def forecast(namespace, name):
        lines = (
            f"StatefulSet {name}: image redis:7 -> redis:8",
            f"ConfigMap {name}-env: host unset -> {name}.{namespace}",
        )
        return Forecast(Key(namespace, name), "change", lines, restarts=2)

    (group,) = grouped([forecast("team-a", "redis"), forecast("team-b", "cache"), forecast("cache-2", "cache")])
    assert group.restarts == 6
    assert group.lines == (
        "StatefulSet NAME: image redis:7 -> redis:8",
        "ConfigMap NAME-env: host unset -> NAME.NAMESPACE",
    )


def test_only_what_differs_is_worded():
    before = {
        "data": {"app.conf": "own = a\nlevel = 1\n"},
        "spec": {"env": [{"name": "A"}, {"name": "B"}], "args": ["x"]},
    }
    after = {"data": {"app.conf": "own = a\nlevel = 2\n"}, "spec": {"env": [{"name": "B"}, {"name": "A"}], "args": []}}
    assert list(lines_of(Difference(Ref("", "Thing", "a", "b"), "change", before, after))) == [
        "Thing b: data.app.conf -level = 1",
        "Thing b: data.app.conf +level = 2",
        'Thing b: args ["x"] -> []',
        'Thing b: env ["A","B"] -> ["B","A"]',
    ]


def test_a_tenants_text_cannot_leave_its_cell(capsys):
    failure = Forecast(Key("a", "b"), "fail", ("got `x` | <b>\n# y",))
    plans.print_markdown(Plan("app 2.0.0", grouped([failure]), 1, []))
    assert capsys.readouterr().out.splitlines()[-1] == r"| 1 | **would fail** | `` a/b: got `x` \| <b> # y `` |"
