import json
import pkgutil
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import spikeloom
from spikeloom.cli import COMMANDS, TASKS, build_app, main
from spikeloom.runs.task import defined_tasks
from spikeloom.workflows.catalog import find_task
from tests.host.runs import toy
from tests.host.runs.outcome import after_blocks, outcome

TRAIN = ["train", "custom", toy.__file__]


def test_results_go_to_stdout_and_progress_to_stderr(capsys):
    assert main([*TRAIN, "--out", "my run", "--seed", "2", "--set", "samples=8", "--width", "3"]) == 0
    out, err = capsys.readouterr()
    summary = spikeloom.Run("my run").summary
    printed = dict(line.split(maxsplit=1) for line in out.splitlines())
    assert float(printed["error"]) == pytest.approx(summary["error"], rel=1e-5)
    assert "modelled" in printed["energy"]
    assert err.startswith("toy: 8/8  error ")
    assert "\x1b" not in err

    assert main([*shlex.split(summary["command"])[1:], "--out", "again", "--quiet"]) == 0
    assert outcome("again") == outcome("my run")
    assert capsys.readouterr().err == ""

    assert main(["eval", "my run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["error"] == summary["error"]


def listed(capsys, *arguments):
    assert main(["train", *arguments, "--list-settings"]) == 0
    return tomllib.loads(capsys.readouterr().out)


def test_flags_come_from_the_settings(capsys):
    assert main(["train", "value", "--help"]) == 0
    shown = " ".join(capsys.readouterr().out.replace("\N{BOX DRAWINGS LIGHT VERTICAL}", " ").split())
    assert "Crossings to learn from. [default: 100]" in shown
    assert "[default: 256]" in shown  # the recipe's, not the field's
    assert "--critic-rate" not in shown and "--animate" not in shown
    settings = listed(capsys, "value", "--filter-length", "32", "--critic-rate", "7", "--reference", "true")
    assert (settings["frame_ticks"], settings["critic_rate"], settings["reference"]) == (32, 7, True)
    assert listed(capsys, "maze", "--goal", "1,2", "--goal", "3,4;5,6")["goal"] == "1,2;3,4;5,6"


def test_a_flag_overrides_a_config_file_only_if_it_is_used(capsys):
    Path("my.toml").write_text("episodes = 7\nmax_steps = 9\nseed = 3\n")
    settings = listed(capsys, "gym", "--config", "my.toml", "--max-steps", "none", "--seed", "0")
    assert (settings["episodes"], settings["max_steps"], settings["seed"]) == (7, "none", 0)


def test_train_is_handed_only_the_settings_that_the_user_gave(monkeypatch):
    Path("my.toml").write_text("episodes = 7\n")
    handed = []
    monkeypatch.setattr(
        "spikeloom.workflows.training.make_plan", lambda *given: handed.append(given) or 1 / 0
    )
    main(["train", "maze", "--config", "my.toml", "--maze", "bar", "--set", "speed=1"])
    assert handed == [("maze", {"maze": "bar", "speed": "1"}, "my.toml")]


def test_ctrl_c_says_how_to_go_on(capsys):
    with after_blocks(find_task(toy.__file__), 2, lambda _: signal.raise_signal(signal.SIGINT)):
        assert main([*TRAIN, "--out", "my run", "--quiet"]) == 1
    assert capsys.readouterr().err.splitlines() == [
        "Interrupted.",
        "Continue from the checkpoint with: spikeloom resume 'my run'",
    ]
    assert main(["resume", "my run"]) == 0


def test_settings_are_listed_without_training(capsys):
    assert main([*TRAIN, "--list-settings", "--set", "width=3"]) == 0
    assert "width = 3 " in capsys.readouterr().out
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["trian"], "Did you mean train?"),
        (["resume"], "RUN"),
        (["resume", "nowhere"], "no such folder"),
        (["eval", "."], "not a run folder"),
        (["report"], "at least one"),
        (["train", "custom", "absent.py"], "does not exist"),
        ([*TRAIN, "--set", "widht=3"], "Did you mean width?"),
        ([*TRAIN, "--set", "width"], "KEY=VALUE"),
        ([*TRAIN, "--set", "device=rtl"], "--device"),
        ([*TRAIN, "--report", "no"], "Unknown setting report"),
        (["train", "maze", "--epsiodes", "3"], "Did you mean episodes?"),
        (["train", "maze", "--overwite"], "--overwite"),
        (["train", "maze", "bar"], "bar"),
        (["train", "mase"], "Did you mean maze?"),
        ([*TRAIN, "--seed", "many"], "--seed"),
        ([*TRAIN, "--config", "absent.toml"], "absent.toml"),
        ([*TRAIN, "--out", toy.__file__], "is a file"),
        (["sweep", "mase"], "Did you mean maze?"),
        (["sweep", toy.__file__, "--seeds", "9-1"], "0-9"),
        (["sweep", toy.__file__, "--seeds", "0-999999999"], "at most"),
        (["sweep", toy.__file__, "--grid", "widht=1,2"], "Did you mean width?"),
        (["sweep", toy.__file__, "--set", "workers=1"], "--workers"),
    ],
)
def test_bad_input_is_a_line_or_two_and_status_2(capsys, arguments, cause):
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert cause in err
    assert out == ""
    assert len(err.splitlines()) <= 2


def test_a_fault_in_a_users_task_points_at_their_line(capsys):
    Path("mine.py").write_text("import json\n\njson.loads('{')\n")
    assert main(["train", "custom", "mine.py"]) == 1
    assert capsys.readouterr().err.startswith("error: JSONDecodeError at mine.py:3")


def test_a_run_folder_runs_only_task_files_that_the_user_has_named(capsys):
    Path("mine.py").write_text(Path(toy.__file__).read_text().replace('name = "toy"', 'name = "mine"'))
    assert main(["train", "custom", "mine.py", "--out", "run"]) == 0
    del defined_tasks["mine"]
    assert main(["eval", "run"]) == 0
    shutil.rmtree("marks")
    assert main(["eval", "run"]) == 2
    assert "--task" in capsys.readouterr().err
    assert main(["eval", "run", "--task", "mine.py"]) == 0


@pytest.mark.parametrize("words", [*COMMANDS, *(f"train {name}" for name in TASKS)])
def test_every_command_has_help(capsys, words):
    assert main([*words.split(), "--help"]) == 0
    assert f"spikeloom {words}" in capsys.readouterr().out


@pytest.mark.parametrize("words", [*COMMANDS, *(f"train {name}" for name in TASKS)])
def test_every_option_is_explained(words):
    app = build_app().parse_commands(words.split())[1][-1]
    options = app.assemble_argument_collection() if app.default_command else ()
    assert [option.name for option in options if not option.parameter.help] == []


@pytest.mark.parametrize("words", [[], ["train"], ["board"]])
def test_help_imports_nothing_heavy(words):
    script = f"import sys, spikeloom.cli as cli; cli.main({[*words, '--help']}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True, encoding="utf-8").split()
    assert not {"numpy", "numba", "pydantic", "matplotlib", "amaranth"} & set(modules)


def test_every_exported_name_resolves_and_no_module_can_shadow_one():
    assert all(callable(getattr(spikeloom, name)) for name in spikeloom.__all__)
    assert not {module.name for module in pkgutil.iter_modules(spikeloom.__path__)} & set(spikeloom.__all__)
