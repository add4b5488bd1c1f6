import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom.core import checkpoint
from spikeloom.core.checkpoint import Checkpoint
from spikeloom.core.errors import InputError

WEIGHTS = np.arange(6, dtype=np.int32).reshape(2, 3)


def example():
    state = {"pose": [0.1, np.float64(1 / 3)], "path": np.eye(2), "count": np.int64(3)}
    return Checkpoint(
        "images", {"net": "8"}, {"w": WEIGHTS.T, "leak": np.int32(5)}, {"classes": ["=é"]}, state
    )


def test_everything_comes_back(tmp_path):
    example().write(tmp_path)
    read = Checkpoint.read(tmp_path)
    assert (read.task, read.settings, read.metadata) == ("images", {"net": "8"}, {"classes": ["=é"]})
    assert np.array_equal(read.tensors["w"], WEIGHTS.T)
    assert (read.state["pose"], read.state["count"]) == ([0.1, 1 / 3], 3)
    read.state["path"] += 1
    assert read.state["path"].tolist() == [[2, 1], [1, 2]]
    assert read.weights_sha256 == example().weights_sha256


def test_the_hash_follows_names_shapes_and_values_but_not_types():
    def sha(**tensors):
        return Checkpoint("x", {}, tensors).weights_sha256

    assert sha(w=WEIGHTS) == sha(w=WEIGHTS.astype(float))
    assert len({sha(w=WEIGHTS), sha(v=WEIGHTS), sha(w=WEIGHTS.ravel()), sha(w=WEIGHTS + 1)}) == 4


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return example().write(tmp_path_factory.mktemp("saved"))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7), st.booleans())
def test_damage_never_gives_other_weights(saved, share, bit, cut):
    data = bytearray(saved.read_bytes())
    place = int(share * len(data))
    data[place] ^= 1 << bit
    damaged = saved.with_name("damaged.safetensors")
    damaged.write_bytes(data[:place] if cut else data)
    with pytest.raises(InputError, match=r"damaged|format"):
        Checkpoint.read(damaged)


def test_other_files_are_named_as_such(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not a run folder"):
        Checkpoint.read(tmp_path)
    safetensors.numpy.save_file({"w": WEIGHTS}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="not a Spikeloom checkpoint"):
        Checkpoint.read(tmp_path / "other.safetensors")
    with monkeypatch.context() as later:
        later.setattr(checkpoint, "FORMAT", 2)
        example().write(tmp_path)
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        Checkpoint.read(tmp_path)
