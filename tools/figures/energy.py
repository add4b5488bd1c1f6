"""The figures of docs/energy.md. About 75 CPU-seconds."""

import tempfile
import time
from contextlib import chdir
from pathlib import Path

import spikeloom
from spikeloom.energy.calibration import calibrate
from spikeloom.energy.measurement import measure_energy
from spikeloom.link import connect
from spikeloom.power import Model, PowerLog
from spikeloom.workflows.catalog import find_task
from spikeloom_fw.power import board_sampler
from spikeloom_overlay.sim.twin_port import TwinPort
from tests.firmware.sysfs import make_sysfs
from tests.host.serving import served
from tools.energy_trials import trials, workloads
from tools.figures.seeded import print_table
from tools.simulated_board import JOULES, SimulatedBoard

SENSORS = range(100)
LOGGING_SECONDS = 10


def calibration_errors(run: Path, folder: Path) -> tuple[float, float]:
    """The worst error of any coefficient, and of the joules predicted for a run that the fit has not seen."""
    unseen = [workload.work.counters for workload in workloads(run).values()]
    passes: dict[int, dict[str, int]] = {}
    coefficients, predictions = [], []
    for seed in SENSORS:
        board, path = SimulatedBoard(seed, passes=passes), folder / "profile.toml"
        profile = calibrate(path, device=board, clock=board.clock, overwrite=True, quiet=True)
        coefficients += [abs(cost / JOULES[name] - 1) for name, cost in profile.joules]
        for counters in unseen:
            seconds, above_idle = board.cost(counters, packets=0)
            truth = seconds * board.mean_idle_watts + above_idle
            predictions.append(abs(Model(board.lanes, board.clock_mhz, path).joules(counters) / truth - 1))
    return max(coefficients), max(predictions)


def logging_share(folder: Path) -> float:
    """The CPU time that logging adds to each second, in the host and the firmware's server together."""
    sampler = board_sampler(make_sysfs(folder / "sys", [{"name": "ina260_u14", "power1_input": 3_450_000}]))
    spent = []
    with served(TwinPort(), sampler) as url, connect(url) as device:
        for meter in ("none", "hwmon"):
            began = time.process_time()
            with PowerLog(meter, device, folder, time.monotonic) as power:
                for _ in range(10 * LOGGING_SECONDS):
                    time.sleep(0.1)
                    power.poll()
            spent.append(time.process_time() - began)
    return (spent[1] - spent[0]) / LOGGING_SECONDS


def main() -> None:
    with tempfile.TemporaryDirectory() as name, chdir(name):
        folder = Path()
        runs = [
            spikeloom.train(task, task, quiet=True, report=False, **find_task(task).demo).path
            for task in ("images", "maze", "lane")
        ]
        print(measure_energy(*runs, quiet=True).markdown())
        rows = [
            [f"{run.name}: {what}", f"{outcome.worst_error:.2%}", outcome.covered]
            for run in runs[:2]
            for what, outcome in trials(run, SENSORS).items()
        ]
        coefficient, prediction = calibration_errors(runs[0], folder)
        rows.append(["calibration: any one cost", f"{coefficient:.2%}", ""])
        rows.append(["calibration: the image run, predicted", f"{prediction:.2%}", ""])
        print_table(
            ["joules, on 100 simulated sensors", "worst error", "intervals that hold the truth"], rows
        )
        print_table(
            ["logging", "share of the time, in CPU"], [["hwmon over TCP", f"{logging_share(folder):.2%}"]]
        )


if __name__ == "__main__":
    main()
