import numpy as np
import pytest

import spikeloom
from spikeloom.core.errors import InputError
from tests.host.data.test_events import write_camera_file
from tests.host.data.writers import events, nmnist_bytes, sweeps

RECORDINGS, LABELS = sweeps(30)


def write_set(folder, name, write):
    for n, (recording, label) in enumerate(zip(RECORDINGS, LABELS, strict=True)):
        (folder / ("right", "down")[label]).mkdir(parents=True, exist_ok=True)
        write(folder / ("right", "down")[label] / f"{n}{name}", recording)
    return folder


@pytest.fixture
def nmnist(tmp_path):
    return write_set(tmp_path / "nmnist", ".bin", lambda path, rows: path.write_bytes(nmnist_bytes(rows)))


def test_every_format_gives_the_same_weights(train, nmnist, tmp_path):
    others = [
        write_set(tmp_path / "npy", ".npy", np.save),
        write_set(tmp_path / "aedat", ".aedat4", lambda path, rows: write_camera_file(path, rows, (34, 34))),
    ]
    runs = [train(data, "events") for data in (nmnist, *others)]
    assert len({run.summary["weights_sha256"] for run in runs}) == 1
    assert runs[0].summary["test_accuracy"] == 1
    assert (runs[0].settings["pool"], runs[0].settings["window_ms"]) == (2, pytest.approx(100, abs=0.5))


def test_arrays_of_a_larger_sensor_are_learnt_with_a_convolution_and_pictured(train):
    recordings, labels = sweeps(40, side=128)
    run = train(list(zip(recordings, labels, strict=True)), "events", net="8c5s3-32", epochs=50, report=True)
    assert run.summary["test_accuracy"] == 1
    assert (run.settings["sensor"], run.settings["pool"]) == ("128x128", 4)
    assert (run.path / "raster.png").exists()


def test_predict_answers_every_recording_and_names_one_from_another_sensor(train, nmnist, tmp_path):
    run = train(nmnist, "events")
    (tmp_path / "empty.bin").write_bytes(b"")
    rows = spikeloom.predict(run.path, nmnist / "right/0.bin", tmp_path / "empty.bin", nmnist / "down")
    assert [label for _, label in rows[:1] + rows[2:]] == ["right"] + ["down"] * 15
    with spikeloom.Classifier.load(run.path) as model:
        assert model.learn(RECORDINGS[1], "down") == "down"
    (tmp_path / "wide.bin").write_bytes(nmnist_bytes(events((34, 0, 0, 0))))
    with pytest.raises(InputError, match=r"wide.bin has an event at x = 34"):
        spikeloom.predict(run.path, tmp_path / "wide.bin")
    with pytest.raises(InputError, match="from a 320x240 sensor"):
        spikeloom.predict(run.path, write_camera_file(tmp_path / "a.aedat4", RECORDINGS[0], (320, 240)))


def test_eval_takes_another_window_and_reports_what_it_leaves_out(train, nmnist, capsys):
    spikeloom.evaluate(train(nmnist, "events").path, window_ms=50)
    share = int(capsys.readouterr().err.partition("recordings: ")[2].partition("%")[0])
    assert 45 <= share <= 55


def test_a_recording_that_is_too_finely_pooled_does_not_fit(train, nmnist):
    with pytest.raises(InputError, match="does not fit"):
        train(nmnist, "events", pool=1)


def retimed(folder, factor):
    def write(path, recording):
        recording = recording.copy()
        recording["t"] = recording["t"] * factor
        np.save(path, recording)

    return write_set(folder, ".npy", write)


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_recordings_on_another_time_base_are_refused(train, nmnist, tmp_path, factor):
    run, other = train(nmnist, "events"), retimed(tmp_path / "other", factor)
    refused = "lasts .* ms, where the network expects about 9.* microseconds.* --allow-unlike"
    for attempt in (
        lambda **flag: spikeloom.predict(run.path, other / "down/1.npy", **flag),
        lambda **flag: spikeloom.predict(run.path, nmnist, other / "down", **flag),
        lambda **flag: spikeloom.evaluate(run.path, data=other, **flag),
        lambda **flag: train(other, "events", init=run.path, epochs=1, **flag),
        lambda **flag: train(nmnist, "events", test_data=other, epochs=1, **flag),
    ):
        with pytest.raises(InputError, match=refused):
            attempt()
        assert attempt(allow_unlike=True)
    assert spikeloom.evaluate(run.path, data=other, window_ms=100 * factor)["test_accuracy"] == 1


def test_a_short_window_and_slower_recordings_are_not_another_time_base(train, nmnist, tmp_path):
    run = train(nmnist, "events", window_ms=0.2)
    assert len(spikeloom.predict(run.path, nmnist, retimed(tmp_path / "slower", 8))) == 60


def test_a_window_in_which_every_recording_is_over_at_once_is_refused(train, tmp_path):
    with pytest.raises(InputError, match=r"end after 0\.1 ms.* microseconds"):
        train(retimed(tmp_path / "ms", 1e-3), "events", window_ms=100)
