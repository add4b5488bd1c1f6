"""spikeloom energy"""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from spikeloom.cli.options import METER_HELP, Device, Flag, TaskFile

app = App(name="energy")

Meter = Annotated[str, Parameter(help=METER_HELP)]
Seconds = Annotated[float, Parameter(help="The length of each window.")]
Rounds = Annotated[int, Parameter(help="How often each window is repeated. More narrow the intervals.")]


@app.default
def measure(
    *runs: Path,
    device: Device = "twin",
    meter: Meter = "auto",
    profile: Path | None = None,
    out: Path | None = None,
    seconds: Seconds = 2.0,
    rounds: Rounds = 8,
    samples: int = 10_000,
    task: TaskFile = None,
    overwrite: Flag = False,
    quiet: Flag = False,
) -> None:
    """Measure energy per sample or step, for inference and for learning. With no metered board, model it.

    Parameters
    ----------
    runs
        Finished run folders. Their networks are left as they are.
    profile
        A file from `spikeloom energy calibrate`, to model energy with.
    out
        A folder, or NAME.csv, for the CSV and the Markdown. Default: the run's folder, or for several runs
        the current one.
    samples
        About how many samples or steps a workload has. Fewer are quicker to upload.
    overwrite
        Replace a measured table.
    quiet
        Show no progress.
    """
    from spikeloom.energy.measurement import measure_energy

    table = measure_energy(
        *runs,
        device=device,
        meter=meter,
        profile=profile,
        out=out,
        seconds=seconds,
        rounds=rounds,
        samples=samples,
        task=task,
        overwrite=overwrite,
        quiet=quiet,
    )
    print(table.markdown(), end="")


@app.command
def calibrate(
    *,
    device: Device = "twin",
    meter: Meter = "auto",
    out: Path = Path("profile.toml"),
    seconds: Seconds = 2.0,
    rounds: Rounds = 8,
    overwrite: Flag = False,
    quiet: Flag = False,
) -> None:
    """Fit joules per counted activity on a metered board, for --profile.

    Parameters
    ----------
    out
        The profile to write.
    overwrite
        Replace that file.
    quiet
        Show no progress.
    """
    from spikeloom.energy import calibration

    calibration.calibrate(
        out, device=device, meter=meter, seconds=seconds, rounds=rounds, overwrite=overwrite, quiet=quiet
    )
    print(out.read_text("utf-8"), end="")


@app.command
def install_meter(port: str, /, *, sda: str = "4", scl: str = "5", overwrite: Flag = False) -> None:
    """Install the script that reads an INA219, INA226 or INA260 on a separate MicroPython board.

    Parameters
    ----------
    port
        That board's serial port, such as /dev/ttyACM0 or COM5.
    sda
        The GPIO number or name of its pin to the sensor's SDA.
    scl
        The same for SCL.
    overwrite
        Replace a main.py that is not this script.
    """
    from spikeloom.power import installer

    installer.install_meter(port, sda=sda, scl=scl, overwrite=overwrite)
    print(f"Installed. Measure with --meter 'ina226:{port}?shunt=OHMS', or ina219 or ina260.")
