"""power.csv and a run's energy, on a simulated clock."""

import csv
import io

import numpy as np
import pytest

from spikeloom.core.errors import InputError
from spikeloom.link import LinkError
from spikeloom.power import PowerLog, describe, read_power
from spikeloom.power.model import PUBLISHED_WATTS
from tools.simulated_board import IDLE_WATTS, SimulatedBoard

COUNTERS = {"cycles": 200_000_000}


def work(board, power, seconds, watts=0.5):
    """Bursts of work between waits for the host."""
    for _ in range(round(seconds / 0.25)):
        board._pass(0.1, 0.25 * watts)
        board._pass(0.15)
        power.poll()


def logged(board, folder, seconds, spec="auto", **options):
    with PowerLog(spec, board, folder, board.clock, **options) as power:
        work(board, power, seconds)
    return power.summary(COUNTERS)


def rows(folder):
    with (folder / "power.csv").open(newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture
def board():
    return SimulatedBoard(lanes=8)


@pytest.mark.parametrize("seed", range(5))
def test_a_runs_energy_is_within_two_percent(tmp_path, seed):
    board = SimulatedBoard(seed, lanes=8)
    board._pass(7)  # reading the data is on the run's time base, but is not learning
    energy = logged(board, tmp_path, 10)
    assert energy["joules"] == pytest.approx(10 * board.mean_idle_watts + board.above_idle_joules, rel=0.02)
    assert (energy["source"], energy["rail"], energy["gap_seconds"]) == ("measured", "simulated rail", 0)
    assert energy["mean_watts"] == pytest.approx(energy["joules"] / 10)
    seconds, _ = read_power(tmp_path)
    assert 7 <= seconds[0] < seconds[-1] <= 17


def test_a_dropout_is_one_marked_gap_and_never_zero_watts(board, tmp_path, capsys):
    board.outage = (3, 6)
    energy = logged(board, tmp_path, 10)
    [gap] = [row for row in rows(tmp_path) if row["status"] != "measured"]
    assert (gap["watts"], gap["status"]) == ("", "gap: the sensor gave no believable reading")
    assert np.nanmin(read_power(tmp_path)[1]) > 1.9
    assert energy["gap_seconds"] == pytest.approx(3, abs=0.25)
    assert energy["joules"] == pytest.approx(10 * (IDLE_WATTS + 0.5), rel=0.02)
    assert "of gaps are counted at the mean" in energy["basis"]
    assert capsys.readouterr().err.count("Learning goes on") == 1


def test_watts_are_shown_only_while_they_are_fresh(board, tmp_path, monkeypatch):
    with PowerLog("hwmon", board, tmp_path, board.clock) as power:
        work(board, power, 8)
        assert 1.9 < power.watts < 3.5
        monkeypatch.setattr(board, "power", list)
        work(board, power, 7)
        assert power.watts is None
    assert rows(tmp_path)[-1]["status"] == "gap: the meter is silent"
    assert power.summary(COUNTERS)["gap_seconds"] == pytest.approx(7, abs=0.25)


def test_a_failed_request_for_readings_does_not_stop_learning(board, tmp_path, monkeypatch):
    def fail():
        raise LinkError("No answer.\nCheck the cable.")

    with PowerLog("auto", board, tmp_path, board.clock) as power:
        monkeypatch.setattr(board, "power", fail)
        work(board, power, 3)
    assert [row["status"] for row in rows(tmp_path)] == ["gap: No answer. Check the cable."]
    assert read_power(tmp_path) is None


def test_a_run_that_is_mostly_gaps_is_not_called_measured(board, tmp_path):
    board.outage = (2, 100)
    assert logged(board, tmp_path, 10)["source"] == "modelled"


def test_a_simulators_energy_is_never_measured_even_with_a_meter(board, tmp_path):
    board.backend = "twin"
    assert logged(board, tmp_path, 5)["source"] == "modelled"
    assert {row["status"] for row in rows(tmp_path)} == {"not the engine's power: it is simulated"}


def test_without_a_meter_the_energy_is_engine_time_at_the_published_power(board, tmp_path):
    energy = logged(board, tmp_path, 5, "none")
    assert (energy["joules"], energy["mean_watts"]) == pytest.approx((2 * PUBLISHED_WATTS, PUBLISHED_WATTS))
    assert describe(energy) == "3.34 J (modelled)"
    assert not list(tmp_path.iterdir())


def test_a_resumed_run_drops_the_work_that_was_lost_and_half_a_line(board, tmp_path):
    logged(board, tmp_path, 8)
    with (tmp_path / "power.csv").open("a") as stream:
        stream.write("8.1,2.")
    again = SimulatedBoard(lanes=8)
    again._pass(5)  # the checkpoint
    energy = logged(again, tmp_path, 5, resumed=True)
    assert (np.diff(read_power(tmp_path)[0]) >= 0).all()
    assert energy["joules"] == pytest.approx(10 * (IDLE_WATTS + 0.5), rel=0.03)


def test_learning_before_a_meter_was_attached_counts_as_a_gap(board, tmp_path):
    board._pass(4)
    energy = logged(board, tmp_path, 6, resumed=True)
    assert (energy["seconds"], energy["gap_seconds"]) == pytest.approx((10, 4), abs=0.2)


def resaved(text, separator=",", end="\n", quoting=csv.QUOTE_MINIMAL, decimal=".", change=list):
    rows = [[cell.replace(".", decimal) for cell in row] for row in csv.reader(io.StringIO(text))]
    saved = io.StringIO()
    csv.writer(saved, delimiter=separator, lineterminator=end, quoting=quoting).writerows(change(rows))
    return saved.getvalue()


@pytest.mark.parametrize("last_end", [True, False])
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"end": "\r\n\r\n"},
        {"end": "\r"},
        {"separator": ";"},
        {"separator": ";", "decimal": ","},
        {"separator": "\t", "decimal": ","},
        {"decimal": ",", "quoting": csv.QUOTE_ALL},
        {"change": lambda rows: [["Power", "", "", ""], [""] * 4, *rows, [""] * 4]},
        {"change": lambda rows: [[*row[::-1], "", ""] for row in rows]},
        {"change": lambda rows: [[name.title() for name in rows[0]], *rows[:0:-1]]},
    ],
)
def test_a_log_that_a_spreadsheet_saved_has_every_row_read(board, tmp_path, how, last_end):
    logged(board, tmp_path, 3)
    path, clean = tmp_path / "power.csv", read_power(tmp_path)
    assert len(clean[0]) == len(rows(tmp_path)) > 10
    text = "\ufeff" + resaved(path.read_text(), **how)
    path.write_bytes((text if last_end else text.rstrip("\r\n")).encode())
    np.testing.assert_array_equal(read_power(tmp_path), clean)
    again = SimulatedBoard(lanes=8)
    again._pass(3.5)
    logged(again, tmp_path, 2, resumed=True)
    np.testing.assert_array_equal(read_power(tmp_path)[1][: len(clean[1])], clean[1])


def test_a_log_that_is_saved_again_while_the_run_learns_is_whole_at_its_end(board, tmp_path):
    path = tmp_path / "power.csv"
    with PowerLog("auto", board, tmp_path, board.clock) as power:
        for _ in range(3):
            board._pass(1.1)
            power.poll()
            path.write_text(path.read_text().replace(",", ";"))
        board._pass(1)
    assert power.summary({})["source"] == "measured"
    assert len(read_power(tmp_path)[0]) == len(rows(tmp_path)) > 30


def test_a_line_that_is_cut_anywhere_is_dropped_and_no_other(board, tmp_path):
    logged(board, tmp_path, 2)
    path, clean = tmp_path / "power.csv", read_power(tmp_path)
    text, line = path.read_text(), "2.5,2.125,simulated rail,measured"
    for size in range(len(line)):
        path.write_text(text + line[:size])
        np.testing.assert_array_equal(read_power(tmp_path), clean)


@pytest.mark.parametrize("change", [("watts", "volts"), (",2.", ",two.")])
def test_a_log_that_lost_its_columns_or_numbers_is_refused_by_name(board, tmp_path, change):
    logged(board, tmp_path, 2)
    path = tmp_path / "power.csv"
    path.write_text(path.read_text().replace(*change))
    with pytest.raises(InputError, match=r"power\.csv is no longer as the run wrote it"):
        read_power(tmp_path)
