"""Chips, threads and processes that share a device."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

import gymnasium
import numpy as np
import pytest

from spikeloom import Agent, SpikeloomError, selftest
from spikeloom import lang as L
from spikeloom.chip import Chip
from spikeloom.energy.workload import Recorder
from spikeloom.link import LinkError, StateLostError, connect, local_device
from spikeloom_overlay.sim.twin_port import TwinPort
from tests.host.link.relay import Faults
from tests.host.link.routes import route
from tests.host.serving import served

LANES = 8


@cache
def program(gain):
    """Its reply depends on every kind of state that earlier calls left, and none of it has a name."""
    with L.Program(LANES) as traced:
        rows, offsets, planes = L.Array((3, LANES)), L.Constant(np.arange(LANES) * gain), L.Planes(32)
        vector, flag, sums, scalar, word = L.Vector(gain), L.Flag(), L.Sum(), L.Scalar(gain), L.Scalar()
        L.seed_rounding(gain)
        with L.entry("step"), L.phase("step"):
            spike = planes.scan(0, LANES)
            L.send(L.total(L.accumulate(vector * spike.value) + sums, flag))
            L.send(sums.scalar + scalar + word)
            L.send(L.total(rows[1]))
            word.set(L.read())
            scalar.set(L.mix(scalar))
            vector.set(L.stochastic(vector * 0.37 + offsets[0]) + (scalar >> 20))
            rows[1] += vector * 0.01
            flag.set(vector.times(40_503) < 0)
            sums[scalar & LANES - 1] = L.total(vector)
            planes.write(0, flag, vector < 0)
    return traced.compiled


def steps(chip, count=1):
    return [chip.call("step", 5).tolist() for _ in range(count)]


def alone(gain, count):
    with connect("twin", lanes=LANES) as device:
        return steps(Chip(device, program(gain)), count)


@contextmanager
def opened(kind):
    with ExitStack() as stack:
        linked = kind in ("tcp", "serial")
        url = stack.enter_context(route(kind, TwinPort(LANES), Faults())) if linked else kind
        yield stack.enter_context(connect(url, lanes=LANES))


class SpiedPort(TwinPort):
    """Calls `before` with the number of each packet."""

    def __init__(self):
        super().__init__(LANES)
        self.packets, self.before = 0, lambda _: None

    def exchange(self, *arguments):
        self.packets += 1
        self.before(self.packets)
        return super().exchange(*arguments)


@pytest.mark.parametrize("kind", ["twin", "rtl", "tcp", "serial"])
def test_chips_that_take_turns_answer_as_each_would_alone(kind):
    with opened(kind) as device:
        chips = {gain: Chip(device, program(gain)) for gain in (3, 700, 41)}
        replies = {gain: [] for gain in chips}
        for _ in range(4):
            for gain, chip in chips.items():
                replies[gain] += steps(chip, 2)
    assert replies == {gain: alone(gain, 8) for gain in chips}


def test_agents_interleaved_in_mid_episode_learn_what_each_would_alone():
    def play(agent, seed):
        env = gymnasium.make("CartPole-v1")
        for episode in range(5):
            action, ended = agent.start(env.reset(seed=seed + episode)[0]), False
            while not ended:
                observation, reward, terminated, truncated, _ = env.step(action)
                action, ended = (
                    agent.step(observation, reward, terminated, truncated),
                    terminated or truncated,
                )
                yield

    def weights(first, second):
        env = gymnasium.make("CartPole-v1")
        agents = [
            Agent(env.observation_space, env.action_space, device, seed=seed, survey_episodes=2)
            for seed, device in enumerate((first, second))
        ]
        for _ in zip(*map(play, agents, (0, 100)), strict=False):
            pass
        assert all(agent.episodes for agent in agents)
        return [agent.weights for agent in agents]

    with connect() as shared, connect() as first, connect() as second:
        np.testing.assert_equal(weights(shared, shared), weights(first, second))


def test_a_swap_shows_in_no_counter_profile_or_recording():
    def activity(swapping):
        with connect("twin", lanes=LANES) as device:
            recorder, other = Recorder(device), Chip(device, program(9))
            chip = Chip(recorder.as_device, program(3))
            for _ in range(3):
                steps(chip)
                if swapping:
                    other.save()
            return recorder.take(), chip.profile()

    assert activity(True) == activity(False)


@pytest.mark.parametrize("ending", ["closed", "dropped"])
def test_a_chip_that_is_gone_is_not_saved(ending):
    device = local_device(port := SpiedPort())
    chip = Chip(device, program(3))
    to_start = port.packets
    if ending == "closed":
        chip.close()
        with pytest.raises(SpikeloomError, match="closed"):
            steps(chip)
    else:
        del chip
    Chip(device, program(3))
    assert port.packets == 2 * to_start


def test_direct_packets_reach_their_chip_after_another_was_used_meanwhile():
    with opened("twin") as device:
        chip, other = Chip(device, program(3)), Chip(device, program(9))
        with chip.resident():
            steps(other)
            assert [device.call(chip.packet("step", 5), 3).tolist()] == alone(3, 1)


def test_a_chip_outlives_the_self_test_and_a_short_deadline():
    with opened("tcp") as device:
        chip = Chip(device, program(3))
        replies = steps(chip, 2)
        assert False not in [check.passed for check in selftest(device)]
        device.max_cycles = 300
        assert replies + steps(chip, 2) == alone(3, 4)


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_at_any_packet_of_a_swap_never_gives_a_wrong_answer(presses):
    def press(packet):
        for _ in range(presses * (packet == chosen)):
            signal.raise_signal(signal.SIGINT)

    lost = 0
    for chosen in range(1, 17):  # noqa: B007
        device = local_device(port := SpiedPort())
        chips = {gain: Chip(device, program(gain)) for gain in (3, 9)}
        replies = {gain: steps(chip, 2) for gain, chip in chips.items()}
        port.packets, port.before = 0, press
        with pytest.raises(KeyboardInterrupt):
            steps(chips[3])
        for gain, chip in chips.items():
            try:
                assert replies[gain] + steps(chip, 2) == alone(gain, 4)
            except StateLostError:
                lost += 1
    assert (lost > 0) == (presses > 1)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_restart_costs_only_the_chip_that_was_on_the_engine(order):
    with served(TwinPort(LANES)) as url:
        device = connect(f"{url}?retry=0.1")
        parked = Chip(device, program(3))
        replies, resident = steps(parked, 2), Chip(device, program(9))
    with served(TwinPort(LANES), listen=url), device:
        for is_parked in order * 2:
            if is_parked:
                replies += steps(parked)
            else:
                with pytest.raises(StateLostError):
                    steps(resident)
        assert replies == alone(3, 4)
        assert steps(Chip(device, program(9))) == alone(9, 1)


@pytest.mark.parametrize("kind", ["twin", "tcp"])
def test_threads_get_their_own_answers(kind):
    with L.Program(LANES) as echo, L.entry("echo"):
        word = L.Scalar(L.read())
        with L.loop(2000):
            pass
        L.send(word)
    with opened(kind) as device, ThreadPoolExecutor(4) as threads:
        chip = Chip(device, echo.compiled)
        assert [*threads.map(lambda n: chip.call("echo", n)[0], range(1000))] == [*range(1000)]
        assert [*threads.map(lambda n: device.call(chip.packet("echo", n), 1)[0], range(1000))] == [
            *range(1000)
        ]
        replies = threads.map(lambda gain: steps(Chip(device, program(gain)), 10), (3, 9, 41, 700))
        assert [*replies] == [alone(gain, 10) for gain in (3, 9, 41, 700)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", ["twin", "tcp", "serial"])
def test_a_forked_child_has_its_own_twin_and_no_link(kind):
    expected = alone(3, 2)
    with opened(kind) as device:
        chip = Chip(device, program(3))
        if not (child := os.fork()):
            outcome = 1
            try:
                outcome = steps(chip, 2) != expected or kind != "twin"
            except LinkError as error:
                outcome = kind == "twin" or "forked" not in str(error)
            finally:
                device.close()
                os._exit(outcome)
        assert os.waitpid(child, 0)[1] == 0
        assert steps(chip, 2) == expected
