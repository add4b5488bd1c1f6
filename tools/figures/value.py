"""The studies of Zheng and Mazumder's paper, on the twin: the tables and pictures of docs/value.md."""

import sys
from collections.abc import Sequence

import numpy as np

import spikeloom
from spikeloom.lang import ONE
from spikeloom.link import Device
from spikeloom.reports.style import GREY, new_figure
from spikeloom.rules.actor_critic import ActorCritic, CriticSettings, Shape
from spikeloom.rules.actor_critic.settings import CRITIC_THRESHOLD
from spikeloom.rules.actor_critic.synapses import COINCIDENCE
from spikeloom.runs.task import Picture
from spikeloom.tasks.maze.settings import PAPER
from spikeloom.workflows.opening import open_task
from spikeloom.workflows.results import write_pictures
from tools.figures.seeded import IMAGES, Bench, median_and_worst, print_sections, print_table

SEEDS = 5
FILTER_RATES = {16: 655, 32: 655, 64: 328, 128: 328, 256: 164, 512: 25}  # longer frames need lower rates
INPUT_RATES = np.array([0.2113, 0.1307, 0.0839, 0.1721, 0.1063])  # no two keep step
INPUT_WEIGHTS = np.array([40_000, 30_011, 52_345, 21_777, 45_678])
NUDGE = 2048  # of a weight, each way, for the numerical gradient


class FiveInputs:
    """One neuron that does not learn. Its first input's rate and weight are varied."""

    def __init__(self, device: Device, frames: int = 400) -> None:
        rule = CriticSettings(
            frame_ticks=256, filter="box", reference=False, value_offset=0, critic_rate=0, critic_trace=0
        )
        self.neuron = ActorCritic(device, rule, Shape(5, frozenset(range(1, 5)), probed=True), 0)
        self.frames = frames

    def gradients(self, rate: float, weight: int) -> tuple[float, float]:
        """Of the output rate by the weight, in thresholds: by STDP, and by nudging the weight."""
        slope = (self._run(rate, weight + NUDGE)[0] - self._run(rate, weight - NUDGE)[0]) / (2 * NUDGE)
        return self._run(rate, weight)[1] / weight * CRITIC_THRESHOLD, slope * CRITIC_THRESHOLD

    def _run(self, rate: float, weight: int) -> tuple[float, float]:
        """Output spikes a tick, and the first synapse's net coincidences a tick."""
        neuron, drives = self.neuron, (np.arange(5), np.array([rate, *INPUT_RATES[1:]]) * ONE)
        neuron.chip.load({"critic": np.array([weight, *INPUT_WEIGHTS[1:]])})
        neuron.start(np.random.default_rng(0), 0, learning=True)
        frames = [(neuron.step(drives).value, neuron.chip.probe("traces")[0]) for _ in range(self.frames)]
        value, trace = np.mean(frames, axis=0)
        return value / ONE, trace / COINCIDENCE / neuron.rule.frame_ticks


def gradient(_: Bench) -> None:
    rates, weights = np.arange(0.0537, 1, 0.1), np.arange(10_007, 125_000, 16_001)
    with spikeloom.connect("twin") as device:
        network = FiveInputs(device)
        by_rate = np.array([network.gradients(rate, INPUT_WEIGHTS[0]) for rate in rates])
        by_weight = np.array([network.gradients(INPUT_RATES[0], weight) for weight in weights])
    figure, row = new_figure(columns=2)
    studies = {"input rate": (rates, by_rate), "weight / threshold": (weights / CRITIC_THRESHOLD, by_weight)}
    for axes, (label, (swept, found)) in zip(row, studies.items(), strict=True):
        rows = [[name, *(f"{x:.3f}" for x in found[:, k])] for k, name in enumerate(["STDP", "numerical"])]
        print_table([label, *(f"{x:.2f}" for x in swept)], rows)
        axes.plot(swept, found[:, 1], color=GREY, label="numerical")
        axes.plot(swept, found[:, 0], "o", label="STDP")
        axes.set(xlabel=label, ylabel="gradient of the output rate", ylim=(0, 1.3 * found.max()))
    row[0].legend(frameon=False)
    write_pictures(IMAGES, [Picture("value-gradient", "", figure)])


def errors(sweep: spikeloom.Sweep, **where: object) -> str:
    return median_and_worst(sweep.values("rmse_of_peak", **where), ".2%")


def curve(bench: Bench) -> None:
    sweep = bench.sweep("value", "value", 10, grid={"recipe": ["tuned", "paper"]})
    print_table(["recipe", "RMSE"], [[point["recipe"], errors(sweep, **point)] for point, _ in sweep.groups])
    with open_task(sweep.runs[0].path, learning=False) as task:
        write_pictures(IMAGES, task.pictures({}, task.evaluate()))


def filters(bench: Bench) -> None:
    sweeps = [
        bench.sweep(f"filter-{ticks}", "value", SEEDS, recipe="paper", frame_ticks=ticks, critic_rate=rate)
        for ticks, rate in FILTER_RATES.items()
    ]
    rows = zip(FILTER_RATES, FILTER_RATES.values(), map(errors, sweeps), strict=True)
    print_table(["filter length", "`critic_rate`", "RMSE"], rows)
    grid = {"kernel": ["gaussian", "triangular"], "residue": ["keep", "random", "zero"]}
    residues = bench.sweep("residues", "value", SEEDS, recipe="paper", grid=grid)
    rows = [
        [mode, *(errors(residues, kernel=k, residue=mode) for k in grid["kernel"])]
        for mode in grid["residue"]
    ]
    print_table(["residue", *grid["kernel"]], rows)

    figure, (left, right) = new_figure(columns=2)
    left.semilogy(
        list(map(str, FILTER_RATES)), [100 * sweep.median("rmse_of_peak") for sweep in sweeps], "o-"
    )
    left.set(xlabel="filter length (ticks)", ylabel="RMSE (% of the peak)")
    for kernel in grid["kernel"]:
        medians = [
            100 * residues.median("rmse_of_peak", kernel=kernel, residue=mode) for mode in grid["residue"]
        ]
        right.plot(grid["residue"], medians, "o-", label=kernel)
    right.set(xlabel="residue", ylabel="RMSE (% of the peak)", ylim=(0, None))
    right.legend(frameon=False)
    write_pictures(IMAGES, [Picture("value-filters", "", figure)])


def decimation(bench: Bench) -> None:
    """The `u` maze, with the same speed, discount and cost for each tick, whatever the frame."""
    lengths, costs, rows = [16, 32, 64, 128], [], []
    for ticks in lengths:
        share = ticks / 64
        scaled = {"speed": 0.3 * share, "discount": PAPER["discount"] ** share, "step_cost": 4 * ticks}
        sweep = bench.sweep(f"decimation-{ticks}", "maze", 3, recipe="paper", frame_ticks=ticks, **scaled)
        with open_task(sweep.runs[0].path) as task:
            task.chip.profile()
            ran = sum(task.learn(episode).metrics["ticks"] or 0 for episode in range(20))
            costs.append(task.chip.profile()["learning"] / ran)
        success = median_and_worst(sweep.values("success_rate"), ".1%", min)
        rows.append([ticks, f"{costs[-1]:.1f}", f"{sweep.median('cycles_per_tick'):.1f}", success])
    print_table(["M", "learning cycles a tick", "all cycles a tick", "success"], rows)
    figure, axes = new_figure()
    axes.plot(list(map(str, lengths)), costs, "o-")
    axes.set(xlabel="decimation M (ticks a frame)", ylabel="learning cycles a tick", ylim=(0, None))
    write_pictures(IMAGES, [Picture("value-decimation", "", figure)])


def main(arguments: Sequence[str] = ()) -> None:
    IMAGES.mkdir(exist_ok=True)
    print_sections([gradient, curve, filters, decimation], arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
