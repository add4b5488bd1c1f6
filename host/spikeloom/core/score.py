"""A headline number, for progress, summaries and reports."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Score:
    """A number that says how well a network does, and how to show it.

    Args:
        key: Its name among the scores or metrics.
        label: Its name for people.
        format: For `str.format`.
        higher_is_better: False for an error or a distance.
        needs: Another score that must be true for this one to mean anything.
        otherwise: What is shown if that is not.
    """

    key: str
    label: str
    format: str = "{:.4g}"
    higher_is_better: bool = True
    needs: str | None = None
    otherwise: str = "failed"

    def among(self, scores: Mapping[str, Any]) -> str:
        """Its value in `scores`, as text."""
        failed = self.needs and not scores.get(self.needs)
        return self.otherwise if failed else self.show(scores.get(self.key))

    def show(self, value: float | None) -> str:
        """A `value` of it, as text."""
        return "none" if value is None or math.isnan(value) else self.format.format(value)
