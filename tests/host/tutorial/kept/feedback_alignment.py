"""Spike-BP with its backward pass swapped for direct feedback alignment, explained in docs/tutorial.md.

spikeloom train custom examples/feedback_alignment.py --set data=mnist
"""

from typing import Any, ClassVar

import numpy as np

from spikeloom import InputError
from spikeloom.lang import ONE, Array
from spikeloom.rules.spike_bp import Network, Recipe, SpikeBP
from spikeloom.tasks.images import ImagesTask

SIGMA = 0.05  # of the feedback weights, in thresholds


class FeedbackAlignment(SpikeBP):
    """Every hidden layer takes its errors straight from the output's, through fixed random weights."""

    direct_errors = True

    def declare(self) -> None:
        self.feedback = [
            Array(
                (layer.channels, self.network.classes), name=f"feedback{n}", layout=self.output.layout(hidden)
            )
            for n, (layer, hidden) in enumerate(zip(self.network.layers, self.hidden, strict=True), 1)
        ]

    def backward(self) -> None:
        for weights, hidden in zip(self.feedback, self.hidden, strict=True):
            self.output.project(weights, hidden)


class FeedbackAlignmentTask(ImagesTask):
    name = "feedback-alignment"
    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "tuned": ImagesTask.recipes["tuned"] | {"net": "192-128", "epochs": 20}
    }

    def make_rule(self, network: Network, recipe: Recipe) -> SpikeBP:
        if any(layer.kernel for layer in network.layers):
            raise InputError("Direct feedback alignment takes dense layers only, such as net=192-128.")
        return FeedbackAlignment(network, recipe, self.device.lanes)

    def initial_tensors(self) -> dict[str, np.ndarray]:
        rng = self.rng(0, 0)  # a stream apart from the forward weights'
        return dict(super().initial_tensors()) | {
            name: np.rint(rng.normal(0, SIGMA * ONE, tensor.shape)).astype(int)
            for name, tensor in self.chip.compiled.tensors.items()
            if name.startswith("feedback")
        }
