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
        baseline: The key of what a network that learnt nothing would score.
        baseline_label: Its name for people, such as "random play".
        margin: The key of what luck could add to the baseline.
    """

    key: str
    label: str
    format: str = "{:.4g}"
    higher_is_better: bool = True
    needs: str | None = None
    otherwise: str = "failed"
    baseline: str | None = None
    baseline_label: str = "chance"
    margin: str | None = None

    def beats_baseline(self, scores: Mapping[str, Any]) -> bool | None:
        """Whether it does so in `scores` by more than the margin. None if there is no baseline."""
        value, baseline = scores.get(self.key), scores.get(self.baseline or "")
        if value is None or baseline is None:
            return None
        gain = value - baseline if self.higher_is_better else baseline - value
        return bool(gain > (scores.get(self.margin or "") or 0))

    def headline(self, scores: Mapping[str, Any]) -> str:
        """The result in `scores` as a sentence. One that is no better than its baseline says so first."""
        result = f"{self.label} {self.among(scores)}"
        if (beats := self.beats_baseline(scores)) is None:
            return f"{result}."
        baseline, margin = self.show(scores[self.baseline or ""]), scores.get(self.margin or "")
        if beats:
            return f"{result}, against {baseline} for {self.baseline_label}."
        luck = f", give or take {self.show(margin)}" if margin else ""
        return f"No better than {self.baseline_label} ({baseline}{luck}): {result[0].lower()}{result[1:]}."

    def among(self, scores: Mapping[str, Any]) -> str:
        """Its value in `scores`, as text."""
        failed = self.needs and not scores.get(self.needs)
        return self.otherwise if failed else self.show(scores.get(self.key))

    def show(self, value: float | None) -> str:
        """A `value` of it, as text."""
        return "none" if value is None or math.isnan(value) else self.format.format(value)
