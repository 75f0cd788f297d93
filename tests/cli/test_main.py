"""The entry point, as a process, with no cluster."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from outlast import __version__
from outlast.api.objects import Key
from outlast.cli.commands import completion
from outlast.cli.main import COMMANDS, cli, main
from outlast.cli.targets import hint_at


@pytest.fixture
def outlast(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))

    def call(*arguments):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        return exit.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def unreachable(tmp_path):
    """A kubeconfig for a port that this test holds and does not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{held.getsockname()[1]}"}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
            "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "here",
        }
        (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
        yield path


def test_help_lists_every_command_and_imports_none():
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "outlast", "--help"], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in finished.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"pydantic", "rich", "aiohttp", "asyncio", "yaml", "jinja2", "kubernetes", "kopf"})
    assert all(f"\n  {name} " in finished.stdout for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_explains_itself_and_its_flags(outlast, name):
    code, out, _ = outlast(name, "--help")
    assert (code, out.startswith(f"Usage: outlast {name} ")) == (0, True)
    assert all(param.help for param in cli.get_command(None, name).params if param.param_type_name == "option")


def test_version(outlast):
    assert outlast("--version")[:2] == (0, f"outlast {__version__}\n")


def test_usage_names_kubectl_when_run_as_its_plugin(outlast, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["/bin/kubectl-outlast"])
    assert outlast("list", "-h")[1].startswith("Usage: kubectl outlast list")


@pytest.mark.parametrize(
    "spelling", ["--kubeconfig {} -n a -o json list", "-A --kubeconfig={} list", "list --kubeconfig {}"]
)
def test_flags_may_stand_before_or_after_the_command(outlast, unreachable, spelling):
    code, _, err = outlast(*spelling.format(unreachable).split())
    assert (code, err.startswith("error: cannot reach the API server at https://127.0.0.1:")) == (3, True)


def test_an_offline_command_ignores_a_cluster_named_before_it(outlast):
    assert outlast("--context", "prod", "completion", "bash")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lst", "Did you mean 'list'?"),
        ("list", "no kubeconfig at"),
        ("list -o xml", "'xml' is not one of"),
        ("publish nowhere", "nowhere is no file, folder or shipped template"),
        ("approve hello 1.x", "not an exact version"),
        ("suspend", "either NAME or --all"),
        ("eject hello --all", "either NAME or --all"),
        ("eject hello -A", "-A goes with --all"),
        ("resume hello --timeout 5", "such as 90s"),
        ("reconcile hello template/greeter-1.0.0 --now", "--now is for Operands"),  # before hello is changed
        ("run --metrics-address :\u00b2", "is not HOST:PORT"),
    ],
)
def test_bad_input_names_its_cause(outlast, arguments, message):
    code, out, err = outlast(*arguments.split())
    assert (code, out, message in err) == (2, "", True), err


def test_a_policy_with_no_api_version_is_refused(outlast, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("{kind: OperandPolicy, metadata: {name: a}}")
    code, _, err = outlast("plan", policy)
    assert (code, "apiVersion: expected outlast.dev/v1alpha1" in err) == (2, True)


def test_init_writes_nothing_for_a_namespace_that_cannot_exist(outlast, tmp_path):
    code, _, err = outlast("init", tmp_path / "greeter", "-n", "Team A")
    assert (code, "--namespace" in err, (tmp_path / "greeter").exists()) == (2, True, False)


@pytest.mark.parametrize("login", ["someone:hunter2", ":hunter2"])
def test_a_password_in_the_address_of_a_server_is_refused_and_not_shown(outlast, unreachable, login):
    unreachable.write_text(unreachable.read_text().replace("https://", f"https://{login}@"))
    code, _, err = outlast("--kubeconfig", unreachable, "list")
    assert (code, "with no user name" in err, "hunter2" in err) == (2, True, False)


@pytest.mark.parametrize("pinned", [("--cluster", "nosuch"), ("--cluster=nosuch",)])
def test_a_cluster_named_before_lint_or_test_is_the_one_that_they_use(outlast, unreachable, tmp_path, pinned):
    folder = tmp_path / "greeter"
    outlast("init", folder)
    assert outlast(*pinned, "lint", folder)[0] == 0
    for command in ("lint", "test"):
        code, _, err = outlast("--kubeconfig", unreachable, *pinned, command, folder, "--cluster")
        assert (code, "nosuch" in err, "Usage" in err) == (2, True, False)


def test_an_unknown_context_file_or_kind_is_refused(outlast, unreachable):
    assert "nosuch" in outlast("--kubeconfig", unreachable, "--context", "nosuch", "list")[2]
    assert "cannot read nowhere.yaml" in outlast("--kubeconfig", unreachable, "diff", "nowhere.yaml")[2]
    assert "give a namespace with -n" in outlast("--kubeconfig", unreachable, "status", "team-a/hello")[2]


@pytest.mark.parametrize(("name", "hint"), [("hello", "; try -n b"), ("shpo", "; did you mean shop?"), ("helo", "")])
def test_a_missing_name_gets_a_hint_at_another_namespace_or_a_near_name_in_this_one(name, hint):
    assert hint_at(Key("a", name), [Key("a", "shop"), Key("b", "hello")]) == hint


def test_bash_completes_commands_and_flags():
    script = """
        source <(outlast completion bash)
        COMP_WORDS=(outlast -n a re); COMP_CWORD=3; _outlast_completion outlast; echo "${COMPREPLY[@]}"; COMPREPLY=()
        COMP_WORDS=(outlast list --or); COMP_CWORD=2; _outlast_completion outlast; echo "${COMPREPLY[@]}"
    """
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    commands, flags = subprocess.run(
        ["bash", "-c", script], env=env, capture_output=True, text=True
    ).stdout.splitlines()
    assert set(commands.split()) == {"render", "resume", "reconcile", "release", "restore", "remove"}
    assert flags == "--orphans"


@pytest.mark.parametrize(("words", "answer"), [(["list", "-o", "y"], "yaml\n:4\n"), (["publish", ""], ":0\n")])
def test_kubectl_gets_completions_in_its_own_form(monkeypatch, capsys, words, answer):
    monkeypatch.setattr(sys, "argv", ["kubectl_complete-outlast", *words])
    completion.for_kubectl()
    assert capsys.readouterr().out == answer


def test_a_closed_pipe_is_neither_an_error_nor_a_no():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "outlast", "completion", "bash"]
    finished = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (141, b"")
