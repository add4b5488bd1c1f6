"""Unsupervised STDP with winner-take-all, explained in docs/tutorial.md.

spikeloom train images --data mnist --rule examples/stdp.py
"""

import numpy as np
from pydantic import Field

from spikeloom import InputError, rules
from spikeloom.rules import ONE, Array, Constant, Number, Rule, RuleSettings, Spikes, Vector

FULL = 1024  # a weight tends to this for each spike that its input sends
EASING = 64  # every threshold falls by this for each sample; the winner's rises by as much as all fall


class StdpSettings(RuleSettings):
    shift: int = Field(5, ge=2, le=9, description="The winner learns at the rate 2^-shift.")


class Stdp(Rule):
    name = "stdp"
    settings_type = StdpSettings
    recipes = {"tuned": {"epochs": 1}}

    def declare(self) -> None:
        self.neurons = neurons = self.network.layers[0].channels
        if str(self.network) != str(neurons) or neurons < self.lanes or neurons.bit_count() != 1:
            raise InputError(f"--net is one power of two, at least {self.lanes}, and not {self.network}.")
        self.weights = Array((self.network.inputs, neurons), name="weights")
        self.thresholds = Array(neurons, name="thresholds")  # in units of EASING
        self.votes = Array((self.network.classes, neurons), name="votes")
        self.numbers = Constant(np.arange(neurons))

    def initial_tensors(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {"weights": rng.integers(0, FULL, self.weights.shape)}

    def compete(self, spikes: Spikes) -> Number:
        neurons, best = self.neurons, Vector(-(1 << 23))
        with rules.loop(neurons // self.lanes) as tile:
            potential = self.thresholds[tile].times(-EASING)
            for step in range(self.network.steps):
                spike = spikes.scan(step)
                potential = rules.accumulate(self.weights.tile(tile)[spike] * spike.value, start=potential)
            # The lowest bits make way for the neuron's number, so that there is never a tie.
            best.set(rules.maximum(best, (potential * (1 / neurons)).times(neurons) + self.numbers[tile]))
        return rules.total(best, rules.highest(best)).scalar & neurons - 1

    def forward(self, spikes: Spikes) -> list[Vector]:
        number = self.compete(spikes)
        self.tile = number >> self.lanes.bit_length() - 1
        self.winner = rules.Flag(rules.lane(number & self.lanes - 1))
        scores = []
        for part, width in enumerate(self.targets.widths):
            votes, label = rules.Sum(), rules.each(width)
            votes[label] = rules.total(
                self.votes.tile(self.tile).after(part * self.lanes)[label], self.winner
            )
            scores.append(Vector(votes))
        return scores

    def learn(self, spikes: Spikes, rate: Number) -> None:
        weights, votes = self.weights.tile(self.tile), self.votes.tile(self.tile)
        share = rate >> self.recipe.shift
        gain = rules.rounded(Vector(FULL) * share)
        self.thresholds[rules.each(len(self.thresholds))] -= 1
        with rules.where(self.winner):
            self.thresholds[self.tile] += self.neurons
            for rows in (weights, votes):
                row = rows[rules.each(len(rows))]
                row.set(rules.stochastic(row * (ONE - share)))
            for step in range(self.network.steps):
                spike = spikes.scan(step)
                weights[spike] += gain * spike.value
            votes[self.targets.label] += share

    @staticmethod
    def schedule(progress: float) -> float:
        return 1
