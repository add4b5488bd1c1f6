"""A sweep's results: its tables and its report."""

import statistics
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from spikeloom.core import ownership
from spikeloom.core.errors import InputError
from spikeloom.core.files import csv_text
from spikeloom.core.score import Score
from spikeloom.runs.folder import REPORT, Run

TABLE = "sweep.csv"
RUNS_TABLE = "runs.csv"
STATISTICS = ("median", "min", "max", "sd", "n")


def spread(values: Sequence[float | None]) -> dict[str, Any]:
    """The statistics of the values that are present; `n` says how many are."""
    present = [+value for value in values if value is not None]
    if not present:
        return dict.fromkeys(STATISTICS) | {"n": 0}
    deviation = statistics.stdev(present) if len(present) > 1 else None
    figures = (statistics.median(present), min(present), max(present), deviation, len(present))
    return dict(zip(STATISTICS, figures, strict=True))


def result(summary: Mapping[str, Any], key: str) -> Any:
    """A run's result. A score that means nothing, such as the offset on a lap that failed, is None."""
    score = summary["score"]
    return (
        None
        if key == score["key"] and score.get("needs") and not summary[score["needs"]]
        else summary.get(key)
    )


class Sweep:
    """The finished `runs` of the sweep at `path`. Each of `rows` is a summary, with its place in the grid."""

    def __init__(self, path: Path, runs: Sequence[tuple[dict[str, Any], Run]]) -> None:
        self.path = path
        self.runs = [run for _, run in runs]
        self.rows = [run.summary | point for point, run in runs]
        self.groups = [(point, [run for _, run in group]) for point, group in groupby(runs, itemgetter(0))]

    @property
    def results(self) -> list[str]:
        """The summary keys that hold the task's numbers."""
        keys = dict.fromkeys(key for row in self.rows for key in row["results"])
        return [key for key in keys if all(isinstance(row.get(key), int | float | None) for row in self.rows)]

    def values(self, key: str, **where: Any) -> list[Any]:
        """The summary's `key` in each run whose row matches `where`, in the order of the seeds."""
        return [row[key] for row in self._matching(where)]

    def median(self, key: str, **where: Any) -> float | None:
        """The median of `key` over the runs that match `where` and have a value."""
        if not any(key in row for row in self.rows):
            raise KeyError(key)
        return spread([result(row, key) for row in self._matching(where)])["median"]

    def _matching(self, where: Mapping[str, Any]) -> list[dict[str, Any]]:
        rows = [row for row in self.rows if all(row[name] == value for name, value in where.items())]
        if not rows:
            raise InputError(f"No run of this sweep has {where}.")
        return rows

    def table(self) -> list[dict[str, Any]]:
        """A row for each point of the grid, with the statistics of each result over the seeds."""
        results = self.results
        return [
            point
            | {"runs": len(runs)}
            | {
                f"{key}_{name}": figure
                for key in results
                for name, figure in spread([result(run.summary, key) for run in runs]).items()
            }
            for point, runs in self.groups
        ]

    def text(self) -> str:
        """The medians and ranges, in columns for a terminal."""
        from spikeloom.reports.page import shown

        def figure(row: dict[str, Any], key: str) -> str:
            text = "{} ({} to {})".format(*(shown(row[f"{key}_{name}"]) for name in STATISTICS[:3]))
            count = row[f"{key}_n"]
            return text if count == row["runs"] else f"{text if count else 'none'} n={count}"

        labels, results = [*self.groups[0][0], "runs"], self.results
        lines = [[*labels, *results]]
        for row in self.table():
            lines.append([*(str(row[key]) for key in labels), *(figure(row, key) for key in results)])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def write(self) -> None:
        table = self.table()
        ownership.write(self.path / TABLE, csv_text([table[0], *(row.values() for row in table)]))
        columns = [*self.groups[0][0], "seed", *self.results, "backend", "weights_sha256", "wall_seconds"]
        rows = (
            [run.path.relative_to(self.path).as_posix(), *map(row.get, columns)]
            for run, row in zip(self.runs, self.rows, strict=True)
        )
        ownership.write(self.path / RUNS_TABLE, csv_text([["run", *columns], *rows]))
        ownership.write(self.path / REPORT, self._page())

    def _repr_html_(self) -> str:
        from spikeloom.reports.page import framed

        return framed(self._page())

    def _page(self) -> str:
        from spikeloom.reports import charts
        from spikeloom.reports.page import curve_of, fill

        first = self.runs[0].summary
        score = Score(**first["score"])
        curves = [[curve_of(run) for run in runs] for _, runs in self.groups]
        scores = [[result(run.summary, score.key) for run in runs] for _, runs in self.groups]
        return fill(
            "sweep.html",
            self.runs,
            title=f"{self.path.resolve().name}: {len(self.runs)} runs of {first['task']}",
            grid=list(self.groups[0][0]),
            results=self.results,
            table=self.table(),
            score=score,
            backends=sorted({row["backend"] for row in self.rows}),
            commands=[runs[0].summary["command"] for _, runs in self.groups],
            colour=charts.colour,
            curves=charts.learning_chart(curves, first["unit"], Score(**first["curve"])),
            scores=charts.spread_chart([[x for x in group if x is not None] for group in scores], score),
        )
