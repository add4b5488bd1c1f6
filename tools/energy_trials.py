"""The energy method against a simulated board whose true power is known."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spikeloom.core.files import PathLike
from spikeloom.core.progress import quietly
from spikeloom.energy.bench import ROUNDS, SECONDS, open_bench
from spikeloom.energy.measurement import SAMPLES, measured
from spikeloom.energy.workload import Workload, record
from spikeloom.link import connect
from tools.simulated_board import SimulatedBoard


class Outcome(NamedTuple):
    worst_error: float  # as a share of the truth
    covered: int  # trials whose interval held the truth


def workloads(run: PathLike) -> dict[str, Workload]:
    with quietly(), connect("twin") as twin:
        inference, learning = record(run, twin, SAMPLES)
    assert learning
    return {"inference": inference, "learning": learning}


def trials(run: PathLike, sensor_seeds: Iterable[int]) -> dict[str, Outcome]:
    """Measure a run on many simulated sensors, with the default windows and rounds."""
    recorded = workloads(run)
    passes: dict[int, dict[str, int]] = {}
    results: dict[str, list[tuple[float, bool]]] = {}
    for seed in sensor_seeds:
        board = SimulatedBoard(seed, passes=passes)
        with quietly(), open_bench(board, "auto", SECONDS, ROUNDS, board.clock) as bench:
            assert bench
            measurements = measured(bench, "", *recorded.values())
        for (name, workload), figures in zip(recorded.items(), measurements, strict=True):
            seconds, above_idle = board.cost(workload.work.counters, len(workload.work.packets))
            truths = {"total": seconds * board.mean_idle_watts + above_idle, "above idle": above_idle}
            for (kind, truth), found in zip(
                truths.items(), (figures.joules, figures.above_idle), strict=True
            ):
                assert found and found.interval
                miss = abs(found.mean - truth / workload.count)
                results.setdefault(f"{name}, {kind}", []).append(
                    (miss * workload.count / truth, miss <= found.interval)
                )
    return {
        name: Outcome(np.max(rows, axis=0)[0], int(np.sum(rows, axis=0)[1])) for name, rows in results.items()
    }
