"""Training in which the engine picks its own samples."""

import numpy as np
import pytest

import spikeloom
from spikeloom import Classifier
from spikeloom.core.checkpoint import Checkpoint
from spikeloom.energy.workload import record
from spikeloom.link import connect, tokens
from spikeloom.models.revisits import Revisits
from spikeloom.runs.loop import Loop
from spikeloom_fw import Model
from spikeloom_overlay.sim.twin_port import TwinPort
from spikeloom_overlay.sim.verilator import library, shipped_verilog
from tests.firmware.boards import TOKEN, micropython_board
from tests.host.data.writers import bars
from tests.host.link.relay import Faults
from tests.host.link.routes import route

X, Y = bars(90)
SMALL = {"data": "mnist-small", "limit": 60, "recipe": "fast", "net": "16", "samples": 150}


def train(folder, device, **settings):
    summary = spikeloom.train(
        "images", folder, device=device, report=False, quiet=True, **SMALL | settings
    ).summary
    return summary["weights_sha256"], summary["counters"]["cycles"], summary["test_accuracy"]


@pytest.fixture(scope="module")
def on_the_twin(tmp_path_factory):
    return train(tmp_path_factory.mktemp("twin") / "run", "twin?lanes=8")


def model_of(net="8", **settings):
    return Classifier(X.shape[1:], Y.max() + 1, net, recipe="fast", examples=X, jitter=0.5, **settings)


@pytest.mark.parametrize("net", ["8", "8c3-max2-16"])
def test_it_learns_as_if_the_host_had_sent_the_samples_that_the_plan_names(net):
    """A plain queue on the host, which learns one sample at a time, ends with the same weights."""
    with model_of(net) as model, model_of(net) as plain:
        revisits, packets = Revisits(model, X, Y, 400), plain.rule.packets
        hard, shown, done = [], [], 0
        while done < revisits.total:
            before, (start, stride) = revisits.state, revisits._order()
            stretch = revisits.learn(done, 25)
            count, fresh = stretch.samples, before["fresh"]
            again = int(count * min(len(hard) / (len(hard) + count), 2 / 3))
            rate = plain.rule.schedule((done + count / 2) / revisits.total)
            for number in range(count):
                if (number + 1) * again // count > number * again // count:
                    sample = hard.pop(0)
                else:
                    sample, fresh = (start - fresh * stride) % len(X), fresh + 1
                    shown.append(sample)
                packet = packets.packet(X[[sample]], Y[sample], plain.next_header(rate))
                hard += [sample] * packets.reply(plain.device.call(packet, 2)).updated
                plain.learned += 1
            hard = hard[-len(X) :]
            assert revisits.state["hard"].tolist() == hard
            done += count
        np.testing.assert_equal(model.weights, plain.weights)
    assert sorted(shown[: len(X)]) == list(range(len(X))) and len(X) < len(shown) < 350
    assert shown[: len(X)] != shown[-len(X) :]


@pytest.mark.parametrize("size", [1, 2, 3, 90])
def test_samples_that_cannot_be_learnt_leave_room_for_the_rest(size):
    with model_of(dead_zone=0, hinge=False) as model:
        revisits, done = Revisits(model, X[:size], Y[:size], 30 * size), 0
        while done < revisits.total:
            done += revisits.learn(done, 30).samples
            assert len(revisits.state["hard"]) <= size
        assert revisits.state["passes"] >= 8


def test_the_rtl_gives_the_twins_weights_and_cycles(on_the_twin, tmp_path):
    assert train(tmp_path / "run", "rtl?lanes=8") == on_the_twin


@pytest.mark.full
@pytest.mark.parametrize(
    "settings",
    [
        {"net": "256"},
        {"net": "256", "recipe": "accurate"},
        {"net": "16c5s2-max2-32c3-128", "samples": 12, "limit": 10},
    ],
)
def test_the_shipped_rtl_does_too(settings, tmp_path):
    assert train(tmp_path / "rtl", "rtl", **settings) == train(tmp_path / "twin", "twin", **settings)


@pytest.mark.parametrize("memory_bytes", [1 << 20, 30_000])
def test_a_faulty_link_gives_them_whether_or_not_the_set_fits(memory_bytes, on_the_twin, tmp_path):
    port, faults = TwinPort(8), Faults(seed=3, rate=0.02)
    port.memory_bytes = memory_bytes
    with route("tcp", port, faults) as url, connect(url) as device:
        assert (device.window_bytes > 60 * 400) == (memory_bytes > 30_000)
        assert train(tmp_path / "run", device) == on_the_twin


def test_micropython_which_has_no_dma_gives_them(on_the_twin, tmp_path, monkeypatch):
    monkeypatch.setenv(tokens.TOKEN_VARIABLE, TOKEN)
    with micropython_board(tmp_path, library(shipped_verilog(8))) as url:
        assert train(tmp_path / "run", url) == on_the_twin


@pytest.mark.parametrize("blocks", [1, 23])
def test_an_interrupted_run_ends_the_same_on_another_device(blocks, on_the_twin, tmp_path, monkeypatch):
    learn_block, left = Loop._learn_block, iter(range(blocks))

    def stop_soon(loop):
        if next(left, None) is None:
            loop.save()
            raise KeyboardInterrupt
        return learn_block(loop)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "_learn_block", stop_soon)
        train(tmp_path / "run", "twin?lanes=8")
    assert len(Checkpoint.read(tmp_path / "run").state["hard"])
    with connect("twin?lanes=8") as device:
        device.window_bytes = 0
        summary = spikeloom.resume(tmp_path / "run", device=device, report=False, quiet=True).summary
    assert (summary["weights_sha256"], summary["counters"]["cycles"]) == on_the_twin[:2]


def test_a_board_on_its_own_packs_nibbles_as_the_host_does(tmp_path):
    pictures = X[:, :7, :5]
    with Classifier(pictures.shape[1:], Y.max() + 1, "8c3p1-8", recipe="fast") as model:
        model.save(tmp_path / "net.loom")
        guesses = model.learn(pictures, Y).tolist()
        with Model(tmp_path / "net.loom", TwinPort()) as board:
            assert [board.learn(x, y) for x, y in zip(pictures, Y.tolist(), strict=True)] == guesses
            board.save()
        with Classifier.load(tmp_path / "net.loom") as learnt:
            np.testing.assert_equal(learnt.weights, model.weights)


def test_the_energy_of_such_a_run_can_be_measured(tmp_path):
    run = spikeloom.train("images", tmp_path / "run", report=False, quiet=True, **SMALL)
    with connect("twin") as device:
        _, learning = record(run.path, device, 50)
    assert learning.count >= 50 and learning.work.packets and learning.updated


@pytest.mark.parametrize(("side", "revisits"), [(63, True), (64, False)])
def test_a_picture_too_large_to_fetch_ahead_is_learnt_from_blocks(side, revisits, tmp_path):
    pictures = np.random.default_rng(0).integers(256, size=(20, side, side), dtype=np.uint8)
    settings = {
        "recipe": "fast",
        "net": "8c8s8-8",
        "time_steps": 2,
        "samples": 32,
        "report": False,
        "quiet": True,
    }
    run = spikeloom.train("images", tmp_path / "run", data=(pictures, np.arange(20) % 2), **settings)
    assert run.summary["work"] == 32 and ("hard" in run.checkpoint.state) == revisits


@pytest.mark.parametrize(("floor", "expected"), [(0, (False, 2, 0.6)), (120, (True, 8, 0))])
def test_accurate_suits_itself_to_sparse_or_grey_pictures(floor, expected, tmp_path):
    pictures = np.full((20, 12, 12), floor, np.uint8)
    pictures[::2, 3], pictures[1::2, :, 3] = 255, 255
    pictures[:, -1] = np.random.default_rng(0).integers(256, size=(20, 12))
    settings = {"recipe": "accurate", "scaling": "raw", "report": False, "quiet": True}
    run = spikeloom.train("images", tmp_path / "run", data=(pictures, np.arange(20) % 2), **settings)
    assert (
        tuple(run.checkpoint.settings[key] for key in ("negative_spikes", "input_steps", "warp")) == expected
    )
    assert (run.summary["work"], run.summary["test_accuracy"]) == (100 * 16, 1)
