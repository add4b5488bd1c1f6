"""We replace or delete only what we wrote, and only when its replacement is ready."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spikeloom
from spikeloom import InputError, Run
from spikeloom.cli import main
from spikeloom.core import ownership, plugins
from spikeloom.core.ownership import RECORD
from spikeloom.tasks.images import ImagesTask
from spikeloom_overlay.sim import toolchain, verilator
from tests.host.runs import toy
from tests.host.runs.every_task import KEPT, SHORT_RUNS
from tests.host.runs.outcome import PowerCut, after_blocks, cut_power, outcome
from tests.host.runs.toy import ToyTask

MINE = "my own file"
X, Y = np.random.default_rng(0).integers(0, 256, (40, 4, 4), np.uint8), np.arange(40) % 2
SMALL = {"net": "8", "epochs": 3, "quiet": True, "report": False}


def train(out="run", **options):
    return spikeloom.train(ToyTask, out, quiet=True, **{"report": False} | options)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


def plant(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(MINE)


def are_mine(*paths):
    return all(Path(path).read_text() == MINE for path in paths)


@pytest.mark.parametrize("earlier", ["nothing", "a run", "a run with no record"])
def test_a_users_files_in_a_run_folder_outlive_its_runs(earlier):
    if earlier != "nothing":
        train()
    if earlier == "a run with no record":
        Path("run", RECORD).unlink()
    mine = [f"run/{name}" for name in ("power.csv", "energy.md", "energy.csv", "weights.png", "runs.csv")]
    plant(*mine, "run/drive.gif", "run/initial.safetensors")
    for seed in (1, 2):
        run = train(seed=seed, overwrite=True, report=True)
        assert run.summary["seed"] == seed and list(run.summary["pictures"]) == ["weights-2"]
    assert are_mine(*mine, "run/drive.gif", "run/initial.safetensors")


@pytest.mark.parametrize("overwrite", [[], ["--overwrite"]])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(
            (["train", "custom", toy.__file__], name)
            for name in (
                "config.toml",
                "metrics.csv",
                "summary.json",
                "report.html",
                "checkpoint.safetensors",
            )
        ),
        (["train", "custom", toy.__file__, "--meter", "meter.py:Steady"], "power.csv"),
        *((["sweep", toy.__file__], name) for name in ("runs.csv", "sweep.csv", "sweep.json", "report.html")),
        *((["eval", "RUN"], name) for name in ("scores.json", "trajectories.csv")),
        *((["energy", "RUN"], name) for name in ("energy.csv", "energy.md")),
        (["report", "RUN"], "report.html"),
        (["demo"], "report.html"),
        (["demo"], "lane/config.toml"),
    ],
)
def test_a_users_file_with_a_name_that_is_needed_is_refused(unbroken, capsys, command, name, overwrite):
    Path("meter.py").write_text("class Steady:\n    def read(self):\n        return 2.5\n")
    plant(f"out/{name}")
    command = [str(unbroken.path) if word == "RUN" else word for word in command]
    assert main([*command, "--out", "out", *overwrite]) == 2
    assert f"{Path(name).name}, which Spikeloom did not write" in capsys.readouterr().err
    assert [path for path in Path("out").rglob("*") if path.is_file()] == [Path("out", name)]
    assert are_mine(f"out/{name}")


def test_a_file_that_the_user_names_is_replaced_only_when_asked(unbroken):
    plant("index.html", "table.csv", "notes.md", "profile.toml")
    with pytest.raises(InputError, match="--overwrite"):
        spikeloom.report(unbroken, out="index.html")
    for out, overwrite in (("table.csv", False), ("notes.csv", True)):
        with pytest.raises(InputError, match="--overwrite"):
            spikeloom.measure_energy(unbroken, out=out, overwrite=overwrite)
    with pytest.raises(InputError, match="no profile"):
        spikeloom.calibrate(overwrite=True)
    assert are_mine("index.html", "table.csv", "notes.md", "profile.toml")
    for overwrite in (True, False):  # the second time they are ours
        assert (
            "Learning curve" in spikeloom.report(unbroken, out="index.html", overwrite=overwrite).read_text()
        )
        spikeloom.measure_energy(unbroken, out="table.csv", overwrite=overwrite)
    plant("index.html")
    with pytest.raises(InputError, match="--overwrite"):
        spikeloom.report(unbroken, out="index.html")


def test_what_the_user_has_edited_is_kept():
    spikeloom.measure_energy(train(report=True), quiet=True)
    config = Path("run/config.toml").read_text().replace("seed = 0", "seed = 4  # lucky")
    Path("run/config.toml").write_text(config)
    plant("run/energy.md")
    assert train(config="run/config.toml", overwrite=True).summary["seed"] == 4
    assert Path("run/config.edited.toml").read_text() == config and are_mine("run/energy.md")
    assert not {"energy.csv", "report.html", "weights.png"} & contents("run").keys()


def test_a_run_stays_until_its_replacement_has_finished(unbroken, capsys):
    before = contents(train(seed=7, report=True))
    with after_blocks(ToyTask, 3, cut_power), pytest.raises(PowerCut) as cut:
        train(overwrite=True, checkpoint_seconds=0)
    assert cut.value.__notes__ == ["Continue from the checkpoint with: spikeloom resume run"]
    assert contents("run") == before
    assert outcome(spikeloom.resume("run")) == outcome(unbroken)
    assert "Continuing after 8 of" in capsys.readouterr().err
    assert {path.name for path in Path("run").iterdir()} == {path.name for path in unbroken.path.iterdir()}


@pytest.mark.parametrize("moves", range(6))
def test_a_power_cut_while_runs_change_places_loses_neither(unbroken, monkeypatch, moves):
    train(seed=7)
    move, calls = ownership.move, iter(range(moves))
    with monkeypatch.context() as patch, pytest.raises(PowerCut):
        patch.setattr(
            ownership, "move", lambda *both: cut_power(0) if next(calls, None) is None else move(*both)
        )
        train(overwrite=True)
    assert not Path("run/summary.json").exists()  # so a mixture never passes for a finished run
    assert outcome(spikeloom.resume("run", report=False)) == outcome(unbroken)


@pytest.mark.parametrize("task", ["maze", "value"])
def test_a_folder_of_the_first_release_is_replaced_and_its_neighbours_are_not(task):
    shutil.copytree(KEPT / task, "run")
    plant("run/power.csv", "run/energy.md", "run/paths.png")
    spikeloom.report("run")
    with pytest.raises(InputError, match="already holds a run"):
        train()
    assert train(overwrite=True).summary["task"] == "toy"
    ours = {"checkpoint.safetensors", "config.toml", "metrics.csv", "metrics.journal", "summary.json"}
    assert contents("run").keys() == {*ours, "trajectories.csv", "power.csv", "energy.md", "paths.png"}
    assert are_mine("run/power.csv", "run/energy.md", "run/paths.png")


def test_without_a_record_every_file_of_ours_is_told_by_its_contents():
    Path("meter.py").write_text("class Steady:\n    def read(self):\n        return 2.5\n")
    first = spikeloom.train("lane", "first", steps=0, exit_offset=0.03, report=False)
    run = spikeloom.train("lane", "run", init=first, meter="meter.py:Steady", **SHORT_RUNS["lane"])
    spikeloom.animate(run)
    spikeloom.measure_energy(run, samples=10)
    spikeloom.evaluate(run, out="scores")
    spikeloom.measure_energy(run, samples=10, out="tables/lane.csv")
    spikeloom.report(run, out="tables/both.HTM")
    for folder in map(Path, ("run", "scores", "tables")):
        written = ownership.recorded(folder)
        (folder / RECORD).unlink()
        assert ownership.recorded(folder) == written and written.keys() == contents(folder).keys()


def test_a_record_cannot_name_a_file_outside_its_folder():
    train()
    plant("outside.png")
    with Path("run", RECORD).open("a") as record:
        record.write(f"* ../outside.png\n* ..%2Foutside.png\n* {Path('outside.png').resolve()}\n")
    train(overwrite=True)
    assert are_mine("outside.png")


NAMES = st.sampled_from(["a.txt", "b c%41.txt", "\N{SNOWMAN}"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["user", "write", "remove"]), NAMES), max_size=10))
def test_no_order_of_writing_and_removing_loses_what_a_user_wrote(steps):
    with tempfile.TemporaryDirectory() as name:
        folder, users = Path(name), set()
        for number, (step, file) in enumerate(steps):
            path = folder / file
            if step == "user":
                users = users - {path.read_bytes() if path.exists() else None} | {b"%d" % number}
                path.write_bytes(b"%d" % number)
            elif step == "remove":
                ownership.remove(folder, [file])
            elif not ownership.is_foreign(path):
                ownership.write(path, "ours")
                assert path.read_text() == "ours"
            assert users <= {*contents(folder).values()}


@pytest.mark.parametrize("name", ["net.loom", "net.nir", "saved/checkpoint.safetensors"])
def test_a_model_is_saved_over_a_save_and_over_nothing_else(name):
    plant(name)
    target = name.partition("/")[0]
    with spikeloom.Classifier(4, 2, "8") as model:
        with pytest.raises(InputError, match="not a network as Spikeloom saved it"):
            model.save(target)
        assert are_mine(name)
        Path(name).write_bytes(b"")
        model.save(target)
        model.save(target)


def test_an_export_that_fails_leaves_the_earlier_one():
    run = spikeloom.train("images", "run", data=(X, Y), **SMALL)
    plant("net.nir")
    with pytest.raises(InputError, match="absent"):
        spikeloom.export(run, "net.nir", data="absent.npz", overwrite=True)
    assert are_mine("net.nir")


@pytest.fixture
def leftovers(tmp_path, monkeypatch):
    """Lists what is in the temporary and cache folders."""
    outside = tmp_path / "outside"
    outside.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(outside))
    monkeypatch.setenv("SPIKELOOM_CACHE", str(outside))
    return lambda: list(outside.rglob("*"))


def test_arrays_go_with_their_run_and_stay_nowhere_else(leftovers):
    whole = spikeloom.train("images", "whole", data=(X, Y), **SMALL)
    seen = []
    with after_blocks(ImagesTask, 2, lambda _: cut_power(seen.extend(leftovers()))), pytest.raises(PowerCut):
        spikeloom.train("images", "run", data=(X, Y), checkpoint_seconds=0, **SMALL)
    assert not [path for path in seen if path.is_file()]  # even if it is killed
    (file,) = Path("run").glob("*.npz")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    moved = spikeloom.resume(Path("run").rename("moved"), report=False)
    assert moved.summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert spikeloom.evaluate(moved)["test_accuracy"] == whole.summary["test_accuracy"]
    before = contents(moved)
    assert spikeloom.evaluate(moved, data=(X[::-1] // 2 * 2, Y))["samples"] > 0
    with pytest.raises(InputError):
        spikeloom.train("images", "bad", data=(X, Y[:5]), **SMALL)
    assert contents(moved) == before and not leftovers() and not Path("bad").exists()

    moved.path.rename("again")
    copy = spikeloom.train("images", "copy", config="again/config.toml", report=False)
    spikeloom.train("images", "again", data=(X[:30], Y[:30]), overwrite=True, **SMALL)
    assert len(list(Path("again").glob("*.npz"))) == 1 and not Path("again", file.name).exists()
    assert spikeloom.evaluate(copy)["test_accuracy"] == whole.summary["test_accuracy"]


def test_the_rtl_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("SPIKELOOM_CACHE", str(tmp_path))
    monkeypatch.setattr(verilator, "CACHE_BYTES", 3 * (20_000 + toolchain.BLOCK_BYTES))
    plant("rtl/notes.txt")

    def cached(key):
        return verilator.cached("so", [key], lambda path: path.write_bytes(bytes(20_000)))

    paths = [cached(key) for key in (b"a", b"b", b"c")]
    for age, path in enumerate(paths):
        for file in path.parent.glob(f"{path.stem}.*"):
            os.utime(file, (age, age))
    cached(b"a")
    paths.append(cached(b"d"))
    assert [path.exists() for path in paths] == [True, False, True, True]
    assert not list(Path("rtl").glob(f"{paths[1].stem}.*")) and are_mine("rtl/notes.txt")


def test_only_the_latest_files_stay_trusted(monkeypatch):
    monkeypatch.setattr(plugins, "MOST_MARKS", 2)
    files = [Path(shutil.copy(toy.__file__, f"{name}.py")).resolve() for name in "abc"]
    for age, file in enumerate(files):
        plugins.load(file, "", spikeloom.Task)
        os.utime(plugins.MARKS / plugins.mark_of(file), (age, age))
    assert [plugins.trusted_file(str(file)) for file in files] == [None, *files[1:]]


def test_a_report_says_nothing_of_where_files_are(tmp_path, monkeypatch):
    prepare = ToyTask.prepare
    monkeypatch.setattr(
        ToyTask, "prepare", lambda task: (prepare(task), task.say(f"See {tmp_path}/log/a.txt"))
    )
    runs = []
    for part in ("left", "right"):
        data = Path("secret folder's", part, "target.txt")
        data.parent.mkdir(parents=True)
        data.write_text("0.5")
        runs.append(train(part, data=data, init=runs[-1] if runs else None, report=True))
    pages = [(run.path / "report.html").read_text() for run in runs]
    pages += [spikeloom.report(*runs, out="both.html").read_text(), Run("left")._repr_html_()]
    for page in pages:
        assert "target.txt" in page and "See a.txt" in page and "toy.py" in page
        assert not any(word in page for word in (tmp_path.name, "secret", str(Path(toy.__file__).parent)))
    assert "left/target.txt" in pages[2] and "right/target.txt" in pages[2]
