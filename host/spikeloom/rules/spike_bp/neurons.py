"""Ca-LIF neurons: integrate and fire, with negative spikes that take back earlier positive ones."""

from spikeloom.lang import ONE, Flag, Lanes, Mask, Vector, rounded, where

from .network import Neuron


class Neurons:
    """One row of neurons, through the steps of one sample."""

    def __init__(self, kind: Neuron, steps: int) -> None:
        self.kind, self.one_spike = kind, ONE // steps
        self.excess = Vector(-kind.threshold)  # V - Vth, whose sign comes free with each addition
        self.rate = Vector(0)  # the calcium: net spikes over T, in Q16

    def step(self, current: Lanes, *, first: bool = False) -> tuple[Flag, Flag | None]:
        """Returns the positive and the negative spikes."""
        threshold, decay, excess, rate = self.kind.threshold, self.kind.decay, self.excess, self.rate
        if decay != 1:
            excess.set(rounded(excess * decay) + round(threshold * (decay - 1)))
        excess += current
        fires, retracts = excess >= 0, None
        if self.kind.negative_spikes and not first:
            retracts = Flag((excess <= -2 * threshold) & (rate > 0))
        with where(fires):
            excess.set(excess - threshold if self.kind.reset == "subtract" else -threshold)
            rate += self.one_spike
        if retracts is not None:
            with where(retracts):
                excess += threshold
                rate -= self.one_spike
        return fires, retracts

    def gate(self, *, wide: bool) -> Mask:
        """The neurons that errors reach."""
        if not wide:
            return self.rate > 0
        silent = (self.rate <= 0) & (self.excess <= -self.kind.threshold)
        return (self.excess < 0) & ~silent
