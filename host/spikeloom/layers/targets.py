"""The classes along the lanes: which of them is a sample's label, and whether its scores picked it."""

import numpy as np

from spikeloom.lang import Constant, Number, Sum, Vector, each, select, send, total


def tile_widths(classes: int, lanes: int) -> list[int]:
    return [min(lanes, classes - first) for first in range(0, classes, lanes)]


class Targets:
    """The sample's `label`, and for each tile of classes its width in `widths` and a flag in `is_label`.

    Args:
        classes: How many there are.
        lanes: Those of the engine.
    """

    def __init__(self, classes: int, lanes: int) -> None:
        self.widths = tile_widths(classes, lanes)
        self._numbers = Constant(np.arange(classes) + 1)  # 0 in the lanes past the last class

    def set(self, label: Number) -> None:
        """Begin a sample.

        Args:
            label: The number of its class.
        """
        self.label, self.is_label = label, [numbers == label + 1 for numbers in self._numbers]

    def report(self, scores: list[Vector], wanted: Number, leaders: Sum) -> None:
        """Send a sample's scores, and judge them.

        Args:
            scores: A vector for each tile of classes.
            wanted: 1 to send them, or 0.
            leaders: Gets the number of classes that score as high as the label, which is 1 if it won.
        """
        for score, width in zip(scores, self.widths, strict=True):
            send(score.at(each(wanted * width)))
        own, *more = map(total, scores, self.is_label)
        bar = Vector(sum(more, own))
        level = [(score >= bar) & (numbers > 0) for score, numbers in zip(scores, self._numbers, strict=True)]
        leaders[0] = total(sum((select(flag, 1) for flag in level[1:]), select(level[0], 1)))
