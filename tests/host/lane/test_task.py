import csv
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import spikeloom
from spikeloom.cli import main
from spikeloom.core.errors import InputError
from spikeloom.tasks.lane import driving
from spikeloom.tasks.lane.driving import cell_counts
from spikeloom.tasks.lane.task import braitenberg_weights
from spikeloom_overlay.sim.twin_port import TwinPort
from tests.host.lane.test_world import PAPER, circle
from tests.host.lane.traffic import bytes_per_step
from tests.host.link.relay import Faults
from tests.host.link.routes import route


def train(folder, **settings):
    return spikeloom.train("lane", folder, **{"quiet": True, "report": False, "meter": "none"} | settings)


def write_circle(path, radius):
    np.savetxt(path, circle(radius), delimiter=",", header="x_m,y_m")
    return path


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    return train(tmp_path_factory.mktemp("lane") / "run", steps=10_000, seed=100, report=True)


@pytest.fixture
def ring(tmp_path):
    return write_circle(tmp_path / "ring.csv", 2.2)


def test_it_learns_to_drive_both_lanes(learnt):
    summary = learnt.summary
    assert summary["lap_completed"] and summary["inner_lap_completed"]
    assert summary["mean_abs_offset_m"] < 0.01
    assert summary["lane_exits"] == learnt.history["lane_exits"].sum()


def test_the_score_follows_from_the_trajectory(learnt):
    with (learnt.path / "trajectories.csv").open(encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream) if row["episode"] == "0"]
    distance, offsets = 0.5, []
    for row in rows:
        distance, right = PAPER.locate(complex(float(row["x"]), float(row["y"])), distance)
        offsets.append(abs(right - 0.25))
    assert distance >= PAPER.length + 0.5
    assert np.mean(offsets) == pytest.approx(learnt.summary["mean_abs_offset_m"], abs=1e-6)


def test_the_run_has_its_pictures(learnt):
    for name in "episode-ends", "weights-over-time", "weight-maps", "offset", "laps":
        assert np.asarray(Image.open(learnt.path / f"{name}.png").convert("L")).std() > 10


def test_eval_repeats_a_lap_exactly_whichever_lanes_it_drives(learnt):
    scores = spikeloom.evaluate(learnt.path, lane="Inner", quiet=True)
    assert scores["mean_abs_offset_m"] == learnt.summary["inner_mean_abs_offset_m"]


def test_what_it_learnt_carries_over_to_a_users_track(learnt, tmp_path):
    small = write_circle(tmp_path / "small.csv", 0.25)
    scores = spikeloom.evaluate(learnt.path, track=small, scale=10, quiet=True)
    assert scores["lap_completed"] and scores["inner_lap_completed"]
    assert scores["steps"] == pytest.approx(2 * 2 * np.pi * 2.5 / 0.007, rel=0.1)


def test_without_learning_it_misses_the_first_turn_in_each_lane(tmp_path):
    run = train(tmp_path, steps=1700, rate=0, recipe="paper")
    assert not run.summary["lap_completed"]
    assert run.summary["lap_share"] < 0.2
    assert [lane for _, lane, _, _ in run.checkpoint.state["episodes"]] == ["outer", "inner"]
    assert 1400 < run.summary["last_exit_step"] < 1700
    assert np.ptp(run.checkpoint.tensors["weights"]) <= 32


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_baseline_finishes_leaning_right(tmp_path):
    summary = train(tmp_path, recipe="braitenberg", lane="outer", seed=100, report=True).summary
    assert summary["lap_completed"]
    assert summary["mean_offset_m"] > 0.04


def test_the_baselines_weights_rise_toward_the_near_centre():
    left, right = braitenberg_weights(8)[:, 0]
    assert left[0].tolist() == [250, 250, 250, 500, 0, 0, 0, 0]
    assert right[3].tolist() == [0, 0, 0, 0, 2000, 1500, 1000, 500]


def test_init_takes_the_network_and_its_shape(learnt, tmp_path, ring):
    run = train(tmp_path / "on", init=learnt.path, recipe="paper", steps=10, rate=0, track=ring, lane="inner")
    assert np.array_equal(run.checkpoint.tensors["weights"], learnt.checkpoint.tensors["weights"])
    assert run.summary["lap_completed"]


def test_events_are_counted_in_their_cells():
    events = np.zeros((128, 128), np.int8)
    events[:40] = events[104:] = events[88:104, 112:] = events[40, 16] = 1
    assert cell_counts(events, 8).tolist() == [0, 1, *[0] * 29, 256]


def test_a_step_fits_its_50_ms_at_115200_baud():
    assert 0 < max(bytes_per_step(TwinPort(128), "tuned", 600)) * 10 / 115_200 < 0.05


@pytest.mark.parametrize(
    ("recipe", "steps"),
    [
        ("paper", 20),
        pytest.param("paper", 200, marks=pytest.mark.full),
        pytest.param("tuned", 200, marks=pytest.mark.full),
    ],
)
def test_every_device_learns_the_same_weights(tmp_path, ring, recipe, steps):
    # The narrow lane keeps the scoring laps short, and restarts some episodes.
    settings = {"recipe": recipe, "steps": steps, "track": ring, "exit_offset": 0.002, "rate": 100}
    twin, rtl = (train(tmp_path / device, device=device, **settings) for device in ("twin", "rtl"))
    with route("serial", TwinPort(128), Faults()) as url:
        serial = train(tmp_path / "serial", device=url, **settings)
    untrained = train(tmp_path / "untrained", **settings | {"rate": 0})
    assert not np.array_equal(twin.checkpoint.tensors["weights"], untrained.checkpoint.tensors["weights"])
    assert rtl.summary["backend"] == "rtl"
    for key in "weights_sha256", "cycles_per_tick", "mean_abs_offset_m":
        assert twin.summary[key] == rtl.summary[key] == serial.summary[key]


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_command_line_trains_on_a_track_warns_of_its_turn_and_animates(tmp_path, capsys):
    track, run = write_circle(tmp_path / "tight.csv", 0.5), tmp_path / "run"
    arguments = ["--track", str(track), "--scale", "2", "--steps", "20", "--out", str(run), "--animate"]
    assert main(["train", "lane", *arguments]) == 0
    assert "radius of 1.00 m" in (notes := capsys.readouterr().err) and "may be too tight" in notes
    with Image.open(run / "drive.gif") as gif:
        assert gif.n_frames > 3
    assert main(["animate", str(run)]) == 2
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"scenario": 4}, "scenario = 4"),
        ({"scale": 2}, "needs a track"),
        ({"track": "missing.csv"}, "missing.csv"),
        ({"columns": 12}, "power of two"),
        ({"lane": "middle"}, "'outer' or 'inner'"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        train(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_changed_track_is_noticed(tmp_path, ring):
    run = train(tmp_path / "run", steps=10, track=ring)
    (run.path / "summary.json").unlink()
    write_circle(ring, 2.3)
    with pytest.raises(InputError, match="changed"):
        spikeloom.resume(run.path, quiet=True)


@pytest.mark.full
def test_a_real_circuit(learnt):
    circuit = Path(os.environ["SPIKELOOM_DATA"], "tracks", "IMS.csv")
    scores = spikeloom.evaluate(learnt.path, track=circuit, scale=0.012, quiet=True)
    assert scores["lap_completed"] and scores["inner_lap_completed"]


def test_driving_straight_on_is_no_better_than_random_play_and_a_lap_is(tmp_path, monkeypatch):
    titles, progress = [], driving.Progress
    monkeypatch.setattr(
        driving, "Progress", lambda title, *a, **k: titles.append(title) or progress(title, *a, **k)
    )
    blind = spikeloom.train("lane", tmp_path / "blind", steps=1, quiet=True).summary
    assert blind["headline"].startswith("No better than random play")
    assert titles[-1] == "baseline lap"
    wired = spikeloom.train("lane", tmp_path / "wired", recipe="braitenberg", quiet=True).summary
    assert wired["beats_baseline"] and wired["headline"].startswith("Mean offset 0.0")
    assert "for random play" in (tmp_path / "wired/report.html").read_text(encoding="utf-8")
