"""Calibration against a simulated board, and profiles as files."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom.cli import main
from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.energy.calibration import calibrate, nonnegative_fit
from spikeloom.power import Model, Profile
from tools.simulated_board import IDLE_WATTS, JOULES, SimulatedBoard

PASSES = {}


def calibrated(path, seed=0, **options):
    board = SimulatedBoard(seed, lanes=8, passes=PASSES, **options)
    return calibrate(path, device=board, clock=board.clock, quiet=True), board


@pytest.fixture(scope="module")
def profile_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "board.toml"
    calibrated(path)
    return path


@pytest.mark.parametrize("seed", range(3))
def test_each_coefficient_is_found_within_five_percent(tmp_path, seed):
    profile, board = calibrated(tmp_path / "profile.toml", seed)
    assert dict(profile.joules) == pytest.approx(JOULES, rel=0.05, abs=0)
    assert profile.idle_watts == pytest.approx(board.mean_idle_watts, rel=0.005)
    assert profile.worst_misfit < 0.005
    assert Profile.read(tmp_path / "profile.toml") == profile


def test_an_activity_that_costs_nothing_gets_no_negative_cost(tmp_path):
    profile, _ = calibrated(tmp_path / "profile.toml", joules=JOULES | {"spikes": 0, "row_reads": 0})
    assert 0 <= profile.joules.spikes < 5e-11
    assert 0 <= profile.joules.row_reads < 5e-11


def test_a_meter_on_some_other_supply_gives_no_profile(tmp_path):
    with pytest.raises(SpikeloomError, match="shows no rise in power"):
        calibrated(tmp_path / "profile.toml", joules={})
    assert not list(tmp_path.iterdir())


def test_a_simulator_is_not_calibrated_and_a_profile_is_not_replaced(tmp_path, profile_path, capsys):
    assert main(["energy", "calibrate", "--out", str(tmp_path / "profile.toml")]) == 2
    assert "A simulator has no power to measure" in capsys.readouterr().err
    with pytest.raises(InputError, match="--overwrite"):
        calibrated(profile_path)


def test_a_profile_keeps_its_own_clock_and_lanes(profile_path):
    model = Model(8, 50.0, profile_path)
    assert model.joules({"cycles": 10**8}) == pytest.approx(IDLE_WATTS + 0.08 + 0.15, rel=0.02)
    with pytest.raises(InputError, match="fitted on 8 lanes, and this device has 128"):
        Model(128, 100.0, profile_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format = 1", "format = 2", "format = 2"),
        ("spikes = ", "spikes = -", "joules.spikes"),
        ("rail", "#", "rail"),
    ],
)
def test_a_wrong_profile_is_refused_by_its_key(profile_path, tmp_path, old, new, cause):
    (tmp_path / "edited.toml").write_text(profile_path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        Profile.read(tmp_path / "edited.toml")


def test_a_profile_saved_on_windows_reads_the_same(profile_path, tmp_path):
    text = profile_path.read_text().replace("idle_watts", "Idle_Watts").replace("\n", "\r\n")
    (tmp_path / "saved.toml").write_bytes(text.encode("utf-8-sig"))
    assert Profile.read(tmp_path / "saved.toml") == Profile.read(profile_path)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_the_fit_meets_the_conditions_of_a_constrained_optimum(seed):
    rng = np.random.default_rng(seed)
    matrix, target = rng.normal(size=(7, 4)), rng.normal(size=7)
    fit = nonnegative_fit(matrix, target)
    slope = matrix.T @ (matrix @ fit - target)
    assert (fit >= 0).all()
    assert (slope > -1e-9).all()
    assert slope @ fit == pytest.approx(0, abs=1e-9)
