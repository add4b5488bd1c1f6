"""docs/tutorial.md, run as it stands, and its two examples against their equations."""

import os
import re
import shlex
import textwrap
from pathlib import Path

import numpy as np
import pytest

import spikeloom
from examples.feedback_alignment import FeedbackAlignmentTask
from examples.stdp import EASING, FULL, RATE, STEPS, StdpTask, stdp
from spikeloom.chip import Chip
from spikeloom.cli import main
from spikeloom.lang import NoRoomError
from spikeloom.workflows.opening import open_task

ROOT = Path(__file__).parents[3]
BLOCKS = re.findall(r"```(.*)\n((?:.*\n)*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"))
QUIETLY = {"quiet": True, "report": False}


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("spikeloom.workflows.catalog.MARKS", tmp_path / "marks")


def test_the_excerpts_are_the_examples_own_lines():
    excerpts = [(kind.partition("title=")[2], text) for kind, text in BLOCKS if "title=" in kind]
    assert len(excerpts) == 7
    for path, text in excerpts:
        source = (ROOT / path).read_text("utf-8")
        assert any(textwrap.indent(text, " " * depth) in source for depth in (0, 4, 8)), text


def test_the_python_runs_and_the_rtl_agrees_with_the_twin(capsys):
    names = {}
    exec("".join(text for kind, text in BLOCKS if kind == "python"), names)
    assert names["rtl_cycles"] == names["cycles"] > 0
    assert "lang.accumulate" in capsys.readouterr().out


def test_the_commands_leave_runs_like_any_other(capsys):
    for line in "".join(text for kind, text in BLOCKS if kind == "sh").splitlines():
        words = [str(ROOT / word) if word.startswith("examples/") else word for word in shlex.split(line)]
        assert main(words[1:]) == 0, line
    assert main(["energy", "runs/feedback"]) == 0
    for name, least in (("stdp", 0.6), ("feedback", 0.8)):
        run = spikeloom.Run(f"runs/{name}")
        assert run.summary["test_accuracy"] > least
        assert run.summary["energy"]["source"] == "modelled"
        assert {"report.html", "metrics.csv", "energy.csv"} < {path.name for path in run.path.iterdir()}


def test_too_many_neurons_point_at_the_examples_line():
    with pytest.raises(NoRoomError, match=r"stdp\.py.*needs 65536 rows"):
        stdp(8, 16, 32768, 2)


@pytest.mark.parametrize("seed", range(5))
def test_stdp_follows_its_equations(seed):
    rng = np.random.default_rng(seed)
    with spikeloom.connect("twin", lanes=8) as twin:
        chip = Chip(twin, stdp(8, 64, 32, 3))
        chip.load({"weights": rng.integers(0, 4 * FULL, (64, 32)), "thresholds": rng.integers(-300, 300, 32)})
        for _ in range(20):
            lit, label, before = rng.random(64) < 0.3, rng.integers(3), chip.save()
            # A pixel of 128 spikes in exactly half of the steps, whatever its phase.
            pixels, counts = (128 * lit).astype(np.uint8), STEPS // 2 * lit
            votes = chip.call("pictures", rng.integers(1, 1 << 31), 1, pixels.view(np.uint32), label)
            after = chip.save()
            potentials = counts @ before["weights"] - EASING * before["thresholds"]
            won = np.arange(32) == np.argmax(potentials // 32 * 32 + np.arange(32))
            assert (votes == before["votes"][:, won].ravel()).all()
            assert (after["thresholds"] == before["thresholds"] - 1 + 32 * won).all()
            change = RATE * (FULL * counts[:, None] - before["weights"]) * won
            assert np.abs(after["weights"] - before["weights"] - change).max() < 1
            assert after["votes"][label, won] >= FULL


def test_labels_never_reach_stdps_weights():
    pictures, saved = np.random.default_rng(0).integers(0, 1 << 32, (50, 4)), []
    with spikeloom.connect("twin", lanes=8) as twin:
        for labels in (np.zeros(50, int), np.arange(50) % 2):
            chip = Chip(twin, stdp(8, 16, 16, 2))
            chip.call("pictures", 1, 50, np.column_stack([pictures, labels]))
            saved.append(chip.save())
    same = {name: (saved[0][name] == saved[1][name]).all() for name in saved[0]}
    assert same == {"weights": True, "thresholds": True, "votes": False}


def test_stdp_resumes_to_the_same_weights(monkeypatch):
    settings = {"device": "twin?lanes=8", "neurons": 16, "limit": 600, "epochs": 2, **QUIETLY}
    whole, learn = spikeloom.train(StdpTask, "whole", **settings), StdpTask.learn
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(StdpTask, "learn", lambda task, done: learn(task, done) if done < 1000 else 1 / 0)
        spikeloom.train(StdpTask, "broken", checkpoint_seconds=0, **settings)
    assert spikeloom.resume("broken", **QUIETLY).summary["weights_sha256"] == whole.summary["weights_sha256"]


def test_hidden_layers_learn_through_the_fixed_feedback_and_not_through_the_weights_above():
    settings = {"data": "mnist-small", "net": "32-16", "limit": 100, "epochs": 1}
    run = spikeloom.train(FeedbackAlignmentTask, "run", **settings, **QUIETLY)
    with open_task(run, untrained=True) as task:
        task.chip.load({"feedback1": np.zeros((32, 10), int)})
        before = task.chip.save()
        task.learn(0)
        changed = {name for name, after in task.chip.save().items() if (after != before[name]).any()}
    assert changed == {"hidden2.weights", "hidden2.leaks", "output.weights", "output.leaks"}


@pytest.mark.parametrize(
    ("task", "settings", "cause"),
    [(StdpTask, {"neurons": 200}, "power of two"), (FeedbackAlignmentTask, {"net": "8c5s2"}, "dense layers")],
)
def test_a_network_that_an_example_cannot_learn_is_refused(task, settings, cause):
    with pytest.raises(spikeloom.InputError, match=cause):
        spikeloom.train(task, "run", data="mnist-small", limit=20, **settings, **QUIETLY)


@pytest.mark.full
@pytest.mark.parametrize(("task", "least"), [(StdpTask, 0.86), (FeedbackAlignmentTask, 0.975)])
def test_accuracy_on_mnist(task, least):
    run = spikeloom.train(task, "run", data=Path(os.environ["SPIKELOOM_DATA"], "mnist"), **QUIETLY)
    assert run.summary["test_accuracy"] >= least


@pytest.mark.full
@pytest.mark.parametrize("task", [StdpTask, FeedbackAlignmentTask])
def test_the_full_size_rtl_learns_the_same_weights(task):
    settings = {"data": "mnist-small", "limit": 30, "epochs": 1, **QUIETLY}
    twin, rtl = (
        spikeloom.train(task, device, device=device, **settings).summary for device in ("twin", "rtl")
    )
    assert (rtl["backend"], rtl["weights_sha256"]) == ("rtl", twin["weights_sha256"])
    assert rtl["counters"]["cycles"] == twin["counters"]["cycles"]
