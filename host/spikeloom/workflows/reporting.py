"""Writing the report of finished runs."""

from pathlib import Path

from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike, write_atomically
from spikeloom.runs.folder import REPORT, Run


def report(*runs: PathLike, out: PathLike | None = None, title: str | None = None) -> Path:
    """Write a run's report.html, or compare several runs in one.

    Args:
        *runs: Run folders.
        out: The file to write. Default: report.html in the first run's folder.
        title: The page's heading.
    """
    from spikeloom.reports.page import render

    if not runs:
        raise InputError("Name at least one run folder.")
    opened = [Run(run) for run in runs]
    path = opened[0].path / REPORT if out is None else Path(out)
    path = path / REPORT if path.is_dir() else path
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is an HTML file: give a name that ends in .html, not {path.name}.")
    page = render(opened, title)
    write_atomically(path, page)
    return path
