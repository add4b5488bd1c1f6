"""A headline number, for progress, summaries and reports."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Score:
    """A number that says how well a network does, and how to show it."""

    key: str
    label: str
    format: str = "{:.4g}"
    higher_is_better: bool = True
    needs: str | None = None  # another score that must be true for this one to mean anything
    otherwise: str = "failed"  # what is shown if it is not

    def among(self, scores: Mapping[str, Any]) -> str:
        return (
            self.otherwise if self.needs and not scores.get(self.needs) else self.show(scores.get(self.key))
        )

    def show(self, value: float | None) -> str:
        return "none" if value is None or math.isnan(value) else self.format.format(value)
