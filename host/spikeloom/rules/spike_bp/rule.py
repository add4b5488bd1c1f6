"""Spike-BP: the program that runs, scores and learns from a stream of samples."""

from contextlib import suppress
from functools import cached_property
from itertools import pairwise

from spikeloom.lang import (
    ONE,
    Compiled,
    NoRoomError,
    Number,
    Program,
    Scalar,
    Sum,
    branch,
    entry,
    loop,
    phase,
    read,
    seed_rounding,
    send,
)
from spikeloom_fw.packets import LANES

from .geometry import placements
from .hidden import Hidden
from .inputs import Pictures, Plan, Recordings, Spikes
from .network import Network
from .output import Output
from .recipe import TUNED, Recipe

SEED_STRIDE = 0x9E3779B9  # from one sample's seed to the next: the golden ratio spreads them evenly
ROUNDING_SALT = 0x5BD1E9  # keeps the rounding draws apart from the encoder's
PLANS = [
    Plan(unroll_tiles, unroll_steps, overlap)
    for unroll_tiles, unroll_steps in ((True, True), (True, False), (False, True), (False, False))
    for overlap in (True, False)
]


class SpikeBP:
    """Subclass it and override `declare` and `backward` to try another way of assigning errors."""

    direct_errors = False  # whether `output.project` can reach every dense layer, not only the last

    def __init__(
        self, network: Network, recipe: Recipe = TUNED, lanes: int = LANES, *, record: bool = False
    ) -> None:
        self.network, self.recipe, self.lanes, self.record = network, recipe, lanes, record

    def declare(self) -> None:
        """Declare any further state."""

    def backward(self) -> None:
        """Fill each hidden layer's errors from the output's."""
        self.output.project(self.output.weights, self.hidden[-1])
        for lower, upper in reversed(list(pairwise(self.hidden))):
            upper.pass_back(lower)

    @cached_property
    def compiled(self) -> Compiled:
        """By the fastest plan that fits."""
        *faster, plainest = (plan for plan in PLANS if not plan.unroll_steps or self.network.steps <= 8)
        for plan in faster:
            with suppress(NoRoomError):
                return self._compile(plan)
        return self._compile(plainest)

    def _compile(self, plan: Plan) -> Compiled:
        with Program(self.lanes) as program:
            self._trace(plan)
        return program.compiled

    def _trace(self, plan: Plan) -> None:
        network, recipe = self.network, self.recipe
        self.inputs = (Recordings if network.events else Pictures)(network, recipe, plan, self.lanes)
        self.hidden = [
            Hidden(f"hidden{number}", place, network, recipe, plan, keep_gates=self.direct_errors)
            for number, place in enumerate(placements(network, self.lanes), 1)
        ]
        self.output = Output(self.hidden[-1], network, recipe, plan)
        self.declare()
        seed, rate, scores = Scalar(), Scalar(), Scalar()
        with entry("samples"), phase("input"):
            with branch(read() != 0):
                for setting in (seed, rate, scores):
                    setting.set(read())
            self._samples(read(), seed, rate, scores)

    def _samples(self, count: Number, seed: Scalar, rate: Scalar, scores: Scalar) -> None:
        """`seed` runs one sample ahead, as the encoder does."""
        wrong, updated, leaders = Scalar(), Scalar(), Sum()
        self.inputs.open(count, seed)
        seed += SEED_STRIDE & -rate >> 31
        with loop(count):
            stride = SEED_STRIDE & -rate >> 31  # inference keeps the seed 0, and so has no noise
            source, label = self.inputs.take(seed - stride)
            wrong += (leaders.scalar > 1).value  # of the sample before, so that nothing waits for it
            sources = self._forward(source, label, seed)
            with phase("output"):
                self.output.report(scores, leaders)
                mistakes = self.output.mistakes()
            self.inputs.look_ahead(seed)
            seed += stride
            with phase("output"), branch(mistakes > 0), branch(rate > 0):
                updated += 1
                seed_rounding(seed ^ ROUNDING_SALT)
                self._learn(sources, rate)
        send(count - wrong - (leaders.scalar > 1).value)
        send(updated)

    def _forward(self, source: Spikes, label: Number, next_seed: Number) -> list[Spikes]:
        sources = [source] + [layer.spikes for layer in self.hidden[:-1]]
        with phase("output"):
            self.output.begin(label)
        for layer, spikes in zip(self.hidden, sources, strict=True):
            if layer.place.is_last:
                self.inputs.prefetch(next_seed)
            with phase("forward"):
                layer.forward(spikes, self.output.take, record=self.record)
        with phase("output"):
            self.output.collect()
        return sources

    def _learn(self, sources: list[Spikes], rate: Number) -> None:
        def step(shift: float, steps: int = 1) -> Number:
            return -((rate >> 3) * round(4 * ONE * 2**-shift / steps) + ONE // 16 >> 13)  # within 32 bits

        with phase("backward"):
            self.output.settle_errors()
            self.backward()
        with phase("update"):
            self.output.update(step(self.recipe.output_shift))
            for layer, spikes in zip(self.hidden, sources, strict=True):
                shift = self.recipe.first_shift if layer is self.hidden[0] else self.recipe.hidden_shift
                layer.update(spikes, step(shift, self.network.steps))
