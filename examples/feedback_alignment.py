"""Spike-BP with its backward pass swapped for direct feedback alignment, explained in docs/tutorial.md.

spikeloom train images --data mnist --rule examples/feedback_alignment.py
"""

import numpy as np

from spikeloom import InputError
from spikeloom.rules import ONE, Array, Dense, SpikeBP

SIGMA = 0.05  # of the feedback weights, in thresholds


class FeedbackAlignment(SpikeBP):
    """Every hidden layer takes its errors straight from the output's, through fixed random weights."""

    name = "feedback-alignment"
    recipes = {"tuned": {"net": "192-128", "epochs": 20}}
    direct_errors = True

    def declare(self) -> None:
        if not all(isinstance(layer, Dense) for layer in self.network.layers):
            raise InputError("Direct feedback alignment takes dense layers only, such as --net 192-128.")
        self.feedback = {}
        for number, hidden in enumerate(self.hidden, 1):
            name, shape = f"feedback{number}", (hidden.layer.channels, self.network.classes)
            self.feedback[name] = Array(shape, name=name, layout=self.output.layout(hidden))

    def backward(self) -> None:
        for weights, hidden in zip(self.feedback.values(), self.hidden, strict=True):
            self.output.project(weights, hidden)

    def initial_tensors(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return super().initial_tensors(rng) | {
            name: np.rint(rng.normal(0, SIGMA * ONE, weights.shape)).astype(int)
            for name, weights in self.feedback.items()
        }
