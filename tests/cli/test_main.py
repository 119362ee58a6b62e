import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner
from support.studies import SCRIPTS, Study, environment, run

from rankshift import __version__
from rankshift.cli.main import COMMANDS, main

HELP_IMPORTS = """
import os, sys
from rankshift.cli.main import main
main(["--help"], standalone_mode=False)
print(sorted({"numpy", "pandas", "torch", "mlflow", "dvc", "rich"} & set(sys.modules)))
names = ("DVC_NO_ANALYTICS", "MLFLOW_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")
print(*(os.environ[name] for name in names))
"""


@pytest.mark.parametrize("command", COMMANDS)
def test_each_commands_help_has_an_example(command):
    result = CliRunner().invoke(main, [command, "--help"])
    assert result.exit_code == 0
    assert f"rankshift {command}" in result.output.partition("Example")[2]


@pytest.mark.slow
def test_help_loads_no_heavy_library_and_telemetry_is_off(tmp_path):
    env = environment(DVC_NO_ANALYTICS="", MLFLOW_DISABLE_TELEMETRY="", HF_HUB_DISABLE_TELEMETRY="")
    lines = run([sys.executable, "-c", HELP_IMPORTS], tmp_path, env=env).text.splitlines()
    assert lines[-2:] == ["[]", "1 true 1"]


def on_a_terminal(command, folder, env):
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(command, cwd=folder, env=env, stdout=terminal, stderr=terminal):
        os.close(terminal)
        with suppress(OSError):  # Linux's way to say that the other end has closed
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    return shown.decode()


@pytest.mark.slow
@pytest.mark.parametrize("no_color", ["", "1"])
def test_no_color_holds_for_our_messages_and_for_dvcs(fresh, no_color):
    with fresh.editing() as params:
        params["models"]["two"]["backbone"] = "unknown"
    env = environment(TERM="xterm-256color", NO_COLOR=no_color)
    shown = on_a_terminal([SCRIPTS / "rankshift", "run"], fresh.folder, env)
    assert "models.two.backbone" in shown
    assert bool(re.search(r"\x1b\[(\d+;)*[349][0-8](;\d+)*m", shown)) == (not no_color)


def test_the_version_is_shown():
    assert __version__ in CliRunner().invoke(main, ["--version"]).output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "has no params.yaml"),
        (["plan"], "has no params.yaml"),
        (["ui"], "there is no MLflow store"),
        (["init", "new", "--preset", "capsul-cpu"], "Did you mean 'capsule-cpu'"),
        (["init", "new", "--preset", "capsule-cpu", "--data", "cv2025=."], "Did you mean 'cv2024'"),
        (["init", "new", "--preset", "capsule-cpu", "--data", "cv2024=gone"], "does not exist"),
        (["init", ".."], "is not an empty folder"),
        (["run", "--executor", "local", "--scheduler", "x"], "Drop one"),
        (["init", "new", "--preset", "demo", "--preset=own-data"], "--preset is given 2 times"),
        (["compare", "--label-column", "a", "--label-column", "b"], "--label-column is given 2"),
        (["data", "check", "galar", "--dir", "a", "--dir", "b"], "--dir is given 2 times"),
        (["raters", "t", "--rater=a", *["--alias", "x", "y"] * 2, "--out=o"], "names 'x' 2 times"),
    ],
)
def test_bad_input_exits_2_and_leaves_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.output


@pytest.mark.slow
def test_init_needs_no_git_identity_and_no_activated_environment(tmp_path):
    env = environment((), GIT_CONFIG_GLOBAL=str(tmp_path / "none"), GIT_CONFIG_NOSYSTEM="1")
    run([SCRIPTS / "rankshift", "init", "mon étude", "--preset", "own-data"], tmp_path, env=env)
    study = Study(tmp_path / "mon étude")
    assert study.git("log", "--format=%an").text == "rankshift\n"
    assert study.git("status", "--porcelain").text == ""
    assert "analytics = false" in (study / ".dvc/config").read_text()
