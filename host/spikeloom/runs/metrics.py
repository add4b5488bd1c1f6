"""A run's metrics: metrics.csv for people, and a journal of the same lines that the run itself trusts.

A spreadsheet may save metrics.csv as it likes. The journal only grows, so a checkpoint need hold no more
than a mark in it, however long the run.
"""

import csv
import io
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spikeloom.core.checkpoint import JOURNAL
from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.core.files import csv_text, write_atomically

METRICS = "metrics.csv"

History = dict[str, np.ndarray]  # the columns of metrics.csv; an empty cell is NaN


class Mark(NamedTuple):
    """The start of a journal."""

    size: int = 0
    crc32: int = 0


class MetricsLog:
    def __init__(self, folder: Path, mark: Mark) -> None:
        self._journal, self._table, self._mark = folder / JOURNAL, folder / METRICS, mark
        self._columns: list[str] = []

    def rewind(self) -> None:
        """Begin both files at the mark. Later rows belong to work that will be done again."""
        kept = _read(self._journal, self._mark)
        self._columns = next(csv.reader([kept.partition(b"\n")[0].decode()]))
        write_atomically(self._journal, kept)
        write_atomically(self._table, kept)

    def add(self, row: Mapping[str, float | None]) -> None:
        header = [] if self._columns else [list(row)]
        self._columns = self._columns or list(row)
        if late := row.keys() - self._columns:
            raise SpikeloomError(f"The metric {min(late)} must be in every block's metrics, if only as None.")
        lines = csv_text([*header, (_cell(row.get(column)) for column in self._columns)]).encode()
        for path in self._journal, self._table:
            with path.open("ab") as stream:
                stream.write(lines)
        self._mark = Mark(self._mark.size + len(lines), zlib.crc32(lines, self._mark.crc32))

    def commit(self) -> Mark:
        """Put the journal on the disk, so that a checkpoint may point to its end."""
        if self._mark.size:
            with self._journal.open("ab") as stream:
                os.fsync(stream.fileno())
        return self._mark


def read_history(folder: Path, mark: Mark) -> History:
    rows = csv.reader(io.TextIOWrapper(io.BytesIO(_read(folder / JOURNAL, mark)), "utf-8", newline=""))
    names = next(rows, [])
    cells = np.fromiter((cell or "nan" for row in rows for cell in row), float)
    return {name: cells[column :: len(names)] for column, name in enumerate(names)}


def _read(journal: Path, mark: Mark) -> bytes:
    kept = journal.read_bytes()[: mark.size] if journal.exists() else b""
    if Mark(len(kept), zlib.crc32(kept)) != mark:
        raise InputError(
            f"{journal} is missing or damaged. Copy the whole run folder again. "
            "Without it the network still works, with eval or --init."
        )
    return kept


def _cell(value: float | None) -> float | None:
    if value is None or np.isnan(value):
        return None
    return int(value) if float(value).is_integer() else float(f"{value:.9g}")
