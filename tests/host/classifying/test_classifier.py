import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import spikeloom
from spikeloom import Classifier, InputError, SpikeloomError
from tests.host.data.writers import bars

X, Y = bars(120)


def sha(model):
    return model.checkpoint.weights_sha256


@settings(max_examples=6, derandomize=True, deadline=None, phases=[Phase.generate])
@given(cuts=st.lists(st.integers(0, 40), max_size=4), net=st.sampled_from(["32", "24-16", "8c3s2p1"]))
def test_any_batches_give_the_weights_and_guesses_of_single_samples(cuts, net):
    with Classifier((8, 8), 3, net, jitter=0.5) as singly, Classifier((8, 8), 3, net, jitter=0.5) as batched:
        guesses = [singly.learn(x, y) for x, y in zip(X[:40], Y, strict=False)]
        batch_guesses = []
        for part in np.split(np.arange(40), sorted(cuts)):
            batch_guesses += batched.learn(X[part], Y[part]).tolist()
            batched.predict(X[0])
        assert (guesses, sha(singly)) == (batch_guesses, sha(batched))


def test_a_call_is_one_round_trip_and_learn_answers_as_predict_did_before(monkeypatch):
    with Classifier(inputs=64, classes=3, net="32", device="twin", seed=0) as model:
        calls, call = [], model.device.call
        monkeypatch.setattr(model.device, "call", lambda *arguments: calls.append(1) or call(*arguments))
        guesses = model.learn(X, Y)
        assert np.mean(guesses[:20] == Y[:20]) < np.mean(guesses[-20:] == Y[-20:]) == 1
        assert model.learn(X[0].ravel(), (Y[0] + 1) % 3) == Y[0]
        assert model.predict(X[1]) == model.scores(X[1]).argmax()
        assert len(calls) == 4
        assert model.predict(X[:1]).shape == (1,)
        assert model.predict([]).shape == (0,)


def test_the_rate_scales_the_change_and_zero_stops_it():
    changes = []
    for rate in 0, 0.25, 1:
        with Classifier(64, 3, "32") as model:
            before, model.rate = model.weights["output.weights"], rate
            model.learn(X[0], Y[0])
            changes.append(np.abs(model.weights["output.weights"] - before).sum())
    assert changes[0] == 0
    assert changes[2] / changes[1] == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("name", ["saved", "saved.loom", "saved.nir"])
def test_a_saved_model_goes_on_as_if_it_had_never_stopped(tmp_path, name):
    floats, names = X.reshape(120, -1) / 100 - 1, np.array(["a", "b", "c"])[Y]
    with Classifier(64, ["a", "b", "c"], "32", seed=3, rate=0.5, examples=floats) as model:
        model.learn(floats[:30], names[:30])
        model.save(tmp_path / name)
        model.learn(floats[30:], names[30:])
        with Classifier.load(tmp_path / name) as loaded:
            loaded.learn(floats[30:], names[30:])
            assert sha(loaded) == sha(model)
            assert loaded.predict(floats[0]) == names[0]


def test_a_saved_model_serves_eval_and_init_and_a_run_is_never_saved_over(train, tmp_path):
    with Classifier(64, 3, "32") as model:
        model.learn(X, Y)
        model.save(tmp_path / "model")
        assert spikeloom.evaluate(tmp_path / "model", data=(X, Y))["test_accuracy"] == 1
        run = train((X, Y), init=tmp_path / "model", rate=0)
        assert run.summary["weights_sha256"] == sha(model)
        assert run.checkpoint.metadata["scaling"] == {"offset": [0], "gain": [1]}
        with pytest.raises(InputError, match="already"):
            model.save(run.path)


def test_a_run_is_loaded_with_its_scaling_and_exported_without_its_paths(inked_run, tmp_path):
    spikeloom.export(inked_run.path, tmp_path / "inked.loom")
    assert inked_run.settings["data"].encode() not in (tmp_path / "inked.loom").read_bytes()
    for path in inked_run.path, tmp_path / "inked.loom":
        with Classifier.load(path) as model:
            assert model.predict(255 - X[Y == 0]).tolist() == ["=top"] * 40
    with pytest.raises(InputError, match="--overwrite"):
        spikeloom.export(inked_run.path, tmp_path / "inked.loom")
    with pytest.raises(InputError, match=r"\.loom or \.nir"):
        spikeloom.export(inked_run.path, tmp_path / "inked.onnx")


def test_a_given_scaling_equals_the_intensities_that_it_makes():
    with Classifier(64, 3, "32", scaling=(-1, 1)) as scaled, Classifier(64, 3, "32") as plain:
        scaled.learn(X / 127.5 - 1, Y)
        plain.learn(X, Y)
        assert sha(scaled) == sha(plain)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X[0] / 255, 0, "need a scaling"),
        (X[0, :7], 0, r"shape \(7, 8\)"),
        (X[:3], [0, 1], "3 samples and 2 labels"),
        (X[:3], [0, 1, 3], "The class '3'"),
        (X[0], -1, "The class '-1'"),
    ],
)
def test_a_bad_call_changes_nothing(x, y, message):
    with Classifier(64, 3, "32") as model:
        before = sha(model)
        with pytest.raises(InputError, match=message):
            model.learn(x, y)
        assert (sha(model), model.learned) == (before, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"net": "4096"}, "would fit"),
        ({"classes": ["a", "b", "A"]}, "named twice"),
        ({"inputs": 0}, "inputs is 0"),
        ({"rate": 2}, "rate"),
        ({"scaling": ([0, 0], [1, 1])}, "for 2 values"),
        ({"scaling": 255}, r"Give \(low, high\)"),
        ({"time_step": 2}, "Did you mean time_steps"),
    ],
)
def test_a_bad_model_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Classifier(**{"inputs": 784, "classes": 10} | options)


def test_not_a_number_and_a_closed_model_are_refused():
    with Classifier(2, 2, "8", scaling=(0, 1)) as model, pytest.raises(InputError, match="NaN"):
        model.predict([0.5, np.nan])
    with pytest.raises(SpikeloomError, match="closed"):
        model.predict([0.5, 0.5])


def test_the_rtl_learns_the_same_weights():
    with Classifier(64, 3, "16", "twin?lanes=8") as twin, Classifier(64, 3, "16", "rtl?lanes=8") as rtl:
        assert [rtl.learn(x, y) for x, y in zip(X[:8], Y, strict=False)] == twin.learn(X[:8], Y[:8]).tolist()
        assert sha(rtl) == sha(twin)
