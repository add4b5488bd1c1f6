import struct
from dataclasses import replace

import faery
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom.core.errors import InputError
from spikeloom.data import limits, recordings
from spikeloom.data.binning import Binning, survey
from spikeloom.data.recordings import open_recording
from tests.host.data.writers import events, nmnist_bytes, sweeps

BINNING = Binning(sensor=(4, 3), time_steps=4, window_ms=4)


def spikes(item, binning=BINNING):
    """(step, y, x, channel) of each spike."""
    return np.argwhere(binning.spikes(np.fromiter([item], object))[0][0]).tolist()


def read(path):
    return np.concatenate(list(open_recording(path).chunks))


def write_camera_file(path, recording, sensor, **options):
    converted = np.zeros(len(recording), faery.EVENTS_DTYPE)
    for field in "txyp":
        converted[field] = recording[field]
    faery.events_stream_from_array(converted, sensor).to_file(path, **options)
    return path


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([], []),
        ([(3, 2, 500, 1)], [[0, 2, 3, 1]]),
        ([(0, 0, 7, 0), (1, 0, 7, 1)], [[0, 0, 0, 0], [0, 0, 1, 1]]),
        ([(0, 0, 0, 0), (1, 1, 3999, 0), (2, 2, 4000, 0)], [[0, 0, 0, 0], [3, 1, 1, 0]]),
        ([(0, 0, 1_605_537_493_718_345, 0), (1, 1, 1_605_537_493_719_345, 0)], [[0, 0, 0, 0], [1, 1, 1, 0]]),
        ([(1, 1, 2000, -1), (0, 0, 0, 1)], [[0, 0, 0, 1], [2, 1, 1, 0]]),
    ],
    ids=["none", "one", "one timestamp", "a gap", "far from zero", "unsorted"],
)
def test_each_event_lands_in_the_step_where_it_belongs(rows, expected):
    assert spikes(events(*rows)) == expected


def test_window_pooling_and_polarity():
    recording = events((0, 0, 0, 1), (3, 2, 1000, 0), (2, 2, 1001, 1))
    assert spikes(recording, replace(BINNING, start_ms=1)) == [[0, 2, 2, 1], [0, 2, 3, 0]]
    assert spikes(recording, replace(BINNING, polarity="off")) == [[1, 2, 3, 0]]
    assert spikes(recording, replace(BINNING, pool=2, polarity="merged", events_per_spike=2)) == [
        [1, 1, 1, 0]
    ]
    assert replace(BINNING, window_ms=1).spikes(np.fromiter([recording], object))[1] == pytest.approx(1 / 3)


@pytest.mark.parametrize(("row", "message"), [((4, 0, 0, 0), "x = 4.* 4 wide"), ((0, -1, 0, 0), "y = -1")])
def test_an_event_outside_the_sensor_is_named(row, message):
    with pytest.raises(InputError, match=message):
        spikes(events(row))


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.aedat4", {}), ("a.raw", {"version": "evt3"}), ("a.raw", {"version": "evt2"}), ("a.dat", {})],
)
def test_a_camera_file_gives_its_events_and_its_sensor(tmp_path, name, options):
    recording = sweeps(1)[0][0]
    path = write_camera_file(tmp_path / name, recording, (64, 48), **options)
    path = path.rename(path.with_suffix(path.suffix.upper()))
    binning = Binning(survey(np.array([path]))[0], 4, 100)
    assert binning.sensor == (64, 48)
    assert spikes(path, binning) == spikes(recording, binning)
    with pytest.raises(InputError, match="from a 64x48 sensor, but the network is for 4x3"):
        spikes(path)


def test_evt3_times_hold_across_a_trigger_word_and_the_24_bit_wrap(tmp_path):
    y, x, time_low, time_high, trigger = 0x0000, 0x2000, 0x6000, 0x8000, 0xA000
    words = [time_high | 0xFFE, time_low | 5, y | 1, x | 2]
    words += [time_high | 0xFFF, time_low | 4000, trigger | 0x101, x | 0x800 | 3]
    words += [time_high | 0, time_low | 7, y | 2, x | 1]
    (tmp_path / "wrap.raw").write_bytes(
        b"% evt 3.0\n% geometry 4x3\n" + struct.pack(f"<{len(words)}H", *words)
    )
    found = read(tmp_path / "wrap.raw")
    assert (found["t"] - found["t"][0]).tolist() == [0, 4096 + 4000 - 5, 2 * 4096 + 7 - 5]
    assert found[["x", "y", "p"]].tolist() == [(2, 1, False), (3, 1, True), (1, 2, False)]


@pytest.mark.parametrize("name", ["a.aedat4", "a.bin", "a.npy", "a.es"])
def test_a_damaged_recording_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not a recording!")
    with pytest.raises(InputError, match=name):
        spikes(tmp_path / name)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*(st.integers(0, most) for most in (255, 239, 2**23 - 1, 1)))))
def test_nmnist_files_give_back_their_events(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "any.bin"
    path.write_bytes(nmnist_bytes(events(*rows)))
    assert read(path)[["x", "y", "t", "p"]].tolist() == rows


def test_an_nmnist_file_that_starts_like_gzip_is_not_unpacked(tmp_path):
    (tmp_path / "a.bin").write_bytes(nmnist_bytes(events((0x1F, 0x8B, 0, 0), (0, 240, 0, 0), (1, 1, 5, 1))))
    assert read(tmp_path / "a.bin")["t"].tolist() == [0, 8192 + 5]


def test_too_many_events_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS_PER_RECORDING", 299)
    with pytest.raises(InputError, match="300 is past the limit"):
        spikes(sweeps(1)[0][0])


def test_a_busy_sensor_is_thinned_and_a_quiet_one_is_not():
    items = np.fromiter(sweeps(4)[0], object)
    assert Binning((34, 34), 4, 100).thinned_for(items).events_per_spike == 1
    assert Binning((34, 34), 1, 100, pool=12).thinned_for(items).events_per_spike > 10


def test_a_tonic_data_set_keeps_its_sensor_and_labels(tmp_path):
    class Tonic(list):
        sensor_size = (40, 36, 2)

    originals, labels = sweeps(2)
    for data, sensor in (
        (Tonic(zip(originals, labels, strict=True)), (40, 36)),
        ((originals, labels), (34, 34)),
    ):
        samples = recordings.find_splits(tmp_path / recordings.keep_recordings(data)).train()
        assert (survey(samples.items)[0], samples.classes) == (sensor, ["0", "1"])
        assert read(samples.items[1])["t"].tolist() == originals[1]["t"].tolist()


@pytest.mark.parametrize("names", ["x y t pol", "X Y timestamp Polarity", "x y ts on"])
def test_fields_under_their_other_names(names):
    recording = sweeps(1)[0][0]
    renamed = recording.view([(name, "i8") for name in names.split()])
    assert np.array_equal(read(renamed), read(recording))


@pytest.mark.parametrize(
    ("names", "rows", "message"),
    [
        ("x y t sign", [(0, 0, 0, 1)], "the field 'sign'"),
        ("x row t p", [(0, 0, 0, 1)], "the field 'row'"),
        ("x t pol p", [(0, 0, 0, 1)], "the field 'p'"),
        ("x y t p", [(0, 0, 0, 1), (0, 0, 0, 2)], "polarities such as"),
        ("x y t p", [(0, np.nan, 0, 1)], "holds NaN"),
    ],
)
def test_what_would_be_dropped_is_refused(names, rows, message):
    with pytest.raises(InputError, match=message):
        read(np.array(rows, [(name, float) for name in names.split()]))


def test_a_dat_file_of_the_older_event_type(tmp_path):
    rows = [(3, 99, 0, 1), (119, 0, 37, 0), (50, 60, 99_000, 1)]
    header = b"% Data file containing Event2d events.\n% Version 2\n% Date 2017-10-31 11:29:21\n\x00\x08"
    body = b"".join(struct.pack("<II", t, x | y << 14 | p << 28) for x, y, t, p in rows)
    (tmp_path / "obj_td.dat").write_bytes(header + body)
    assert read(tmp_path / "obj_td.dat")[["x", "y", "t", "p"]].tolist() == rows
    assert open_recording(tmp_path / "obj_td.dat").sensor is None


@pytest.mark.parametrize("sensor", [(34, 34), (32, 30), (240, 180)])
def test_sensor_and_window_follow_the_events_in_any_format(tmp_path, sensor):
    recording = events((0, 0, 0, 0), (sensor[0] - 1, sensor[1] - 1, 699_999, 1))
    (tmp_path / "a.bin").write_bytes(nmnist_bytes(recording))
    for item in (recording, tmp_path / "a.bin"):
        assert survey(np.fromiter([item], object)) == (sensor, 700)
