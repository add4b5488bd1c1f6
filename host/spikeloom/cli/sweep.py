"""spikeloom sweep"""

import re
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import spikeloom
from spikeloom.cli.options import METER_HELP, Assignments, Flag, Repeated, given
from spikeloom.core.errors import InputError


def command(
    task: str,
    /,
    *,
    out: Path | None = None,
    grid: Repeated = (),
    seeds: str = "0-4",
    set: Assignments = (),
    config: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: Repeated = ("twin",),
    meter: Annotated[str, Parameter(help=METER_HELP)] = "auto",
    reports: Flag = False,
    overwrite: Flag = False,
    quiet: Flag = False,
    **settings: str,
) -> None:
    """Train over a grid of settings and seeds, and write one table and one report.

    Parameters
    ----------
    task
        images, events, maze, value, lane, gym, or the Python file of your own.
    out
        The sweep's folder; runs that have finished there are skipped. Default: runs/sweep-TASK.
    grid
        A setting's values, as KEY=A,B,C. Repeat it for more settings.
    seeds
        A range, a list or both, such as 0-9 or 1,5,10-12.
    config
        A TOML file of the settings that all runs share.
    workers
        Local processes. Default: one for each core.
    scheduler
        The address of a Dask scheduler, whose workers need no shared disk.
    device
        twin (the default), rtl or a board. Repeat it for several boards: each takes one run at a time.
    reports
        Give each run its own pictures and report too.
    overwrite
        Train finished runs again.
    quiet
        Show no progress.
    settings
        Any setting that all runs share, as --NAME VALUE.
    """
    devices = [url.strip() for urls in device for url in urls.split(",")]
    result = spikeloom.sweep(
        task,
        out,
        grid=dict(map(parse_axis, grid)),
        seeds=parse_seeds(seeds),
        workers=workers,
        scheduler=scheduler,
        device=devices[0],
        devices=devices if len(devices) > 1 else (),
        meter=meter,
        config=config,
        reports=reports,
        overwrite=overwrite,
        quiet=quiet,
        **given(set, **settings),
    )
    _print(result)


def parse_axis(text: str) -> tuple[str, list[Any]]:
    from spikeloom.core.settings import parse_assignment

    key, values = parse_assignment(text)
    return key, values if isinstance(values, list) else [value.strip() for value in values.split(",")]


def parse_seeds(text: str) -> list[int]:
    from spikeloom.sweeps.jobs import MAX_RUNS

    seeds: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,10})\s*(?:(?:-|\.\.)\s*(\d{1,10})\s*)?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else ()
        if not span:
            raise InputError(f"Cannot read the seeds {text!r}. Write them as 0-9 or 1,5,10-12.")
        if len(seeds) + len(span) > MAX_RUNS:
            raise InputError(f"A sweep has at most {MAX_RUNS:,} runs. Give fewer seeds.")
        seeds += span
    return seeds


def _print(result: "spikeloom.Sweep") -> None:
    from spikeloom.reports.page import shown

    def figure(row: dict[str, Any], key: str) -> str:
        text = "{} ({} to {})".format(*(shown(row[f"{key}_{name}"]) for name in ("median", "min", "max")))
        return (
            text
            if row[f"{key}_n"] == row["runs"]
            else f"{text if row[f'{key}_n'] else 'none'} n={row[f'{key}_n']}"
        )

    labels = [*result.groups[0][0], "runs"]
    lines = [[*labels, *result.results]]
    lines += [
        [*(str(row[key]) for key in labels), *(figure(row, key) for key in result.results)]
        for row in result.table()
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    print(f"Medians and ranges; more in {result.path / 'sweep.csv'} and {result.path / 'report.html'}")
