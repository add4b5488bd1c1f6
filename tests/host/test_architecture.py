"""The extensions that docs/architecture.md shows, each dropped in as one file."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import spikeloom
from spikeloom import Classifier, formats
from spikeloom.layers import layer
from tests.host.data.writers import bars

PAGE = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
X, Y = bars(90)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in re.findall(r"```python title=(\S+)\n((?:.*\n)*?)```", PAGE):
        Path(name).write_text(text, "utf-8")


def train(net):
    return spikeloom.train("images", "run", data=(X, Y), net=net, first_sigma=0.5, epochs=10, quiet=True)


def test_a_new_kind_of_layer(monkeypatch):
    monkeypatch.setattr(layer, "_KINDS", dict(layer._KINDS))
    runpy.run_path("frozen.py")
    run = train("128f-64")
    spikeloom.export(run, "net.loom")
    with Classifier.load("net.loom") as model:
        initial = model.initial_tensors()
        changed = {name for name, tensor in model.weights.items() if (tensor != initial[name]).any()}
        assert changed == {"hidden2.weights", "hidden2.leaks", "output.weights", "output.leaks"}
        assert np.mean(model.predict(X) == Y) > 0.9


def test_a_new_file_format(monkeypatch, tmp_path):
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    run = train("32")
    spikeloom.export(run, "net.npz")
    assert formats.load("net.npz").weights_sha256 == run.summary["weights_sha256"]
    assert spikeloom.evaluate("net.npz", data=(X, Y))["test_accuracy"] == 1
