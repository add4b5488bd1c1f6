"""What every classifier's rule has: settings, a program that streams samples, and initial tensors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from spikeloom import lang
from spikeloom.core.errors import InputError
from spikeloom.core.settings import Section
from spikeloom.lang import NoRoomError, Number, Scalar, Vector, branch, phase, read
from spikeloom.layers import Network, Packets, Spikes, Targets
from spikeloom.layers.encoders import Encoder, EventEncoder, RateEncoder, jitter_table
from spikeloom.layers.packets import SEED_STRIDE
from spikeloom.layers.placement import Unrolling
from spikeloom_fw.packets import LANES

ROUNDING_SALT = 0x5BD1E9  # keeps the rounding draws apart from the encoder's
MOST_UNROLLED_STEPS = 8

defined_rules: dict[str, type["Rule"]] = {}


class RuleSettings(Section):
    """A rule's own settings. These say how the engine turns intensities into spikes; subclass it for more."""

    code: Literal["burst", "spread"] = Field("spread", description="An input's spikes come last, or evenly.")
    jitter: float = Field(0, ge=0, le=1, description="The chance that a training picture moves by a pixel.")
    wide_jitter: bool = Field(False, description="Jitter moves some pictures by 2 pixels.")


class Rule(ABC):
    """A way of learning to classify. A subclass works with every task, model, file format and device.

    Write `declare`, `forward`, `learn` and `initial_tensors`. They are traced once, in the rule language.

    Args:
        network: The shapes to learn with.
        recipe: The values of its settings. Default: their defaults.
        lanes: Those of the engine.
    """

    name: ClassVar[str]  # stored with what it learns. Default: that of the class, in lower case
    settings_type: ClassVar[type[RuleSettings]] = RuleSettings
    recipes: ClassVar[Mapping[str, Mapping[str, Any]]] = {"tuned": {}}  # may set net, time_steps and epochs
    from_data: ClassVar[tuple[str, ...]] = ()  # the settings whose defaults `suit` chooses
    takes_changes: ClassVar[bool] = False  # whether pictures should come as each step's changes

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())
        if cls.name in defined_rules and defined_rules[cls.name].__module__.startswith(f"{__package__}."):
            raise InputError(f"{cls.name} is a built-in rule. Give {cls.__name__} another `name`.")
        defined_rules[cls.name] = cls

    def __init__(self, network: Network, recipe: Any = None, lanes: int = LANES) -> None:
        self.network, self.recipe, self.lanes = network, recipe or self.settings_type.model_construct(), lanes
        self.packets = Packets(network)

    def declare(self) -> None:  # noqa: B027 (a rule may need no more than its layers)
        """Declare the state. What has a name is a tensor, and is saved."""

    @abstractmethod
    def forward(self, spikes: Spikes) -> list[Vector]:
        """The scores of a sample's `spikes`: a vector for each tile of classes, near `ONE` if sure."""

    def mistakes(self) -> Number:
        """After `forward`: a number above 0 if the sample is worth learning from. By default all are."""
        return Scalar(1)

    @abstractmethod
    def learn(self, spikes: Spikes, rate: Number) -> None:
        """Change the weights after `forward` has seen these `spikes`, of the class `self.targets.label`.

        The `rate` multiplies the learning rates, with `ONE` for 1. It is above 0 and under 2.
        """

    @abstractmethod
    def initial_tensors(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The untrained tensors, drawn from the seeded `rng`. Any that is left out starts at 0."""

    @classmethod
    def suit(cls, network: Network, recipe: str, activity: float, samples: int | None) -> dict[str, Any]:
        """Values for the settings in `from_data`. Those that the user or the recipe gave win.

        Args:
            network: The shapes to learn with.
            recipe: The recipe's name.
            activity: The mean of input spikes in a step.
            samples: How many there are, if a new network is to learn a whole set.
        """
        return {}

    @classmethod
    def suit_table(cls, activity: float) -> dict[str, Any]:
        """What differs from `suit` for a table's rows, which give `activity` input spikes in a step."""
        return {}

    @staticmethod
    def schedule(progress: float) -> float:
        """The share of the rate in use when a run's `progress` is so far from 0 to 1."""
        return 0.5 ** sum(progress >= point for point in (0.5, 0.7, 0.8, 0.9))

    @classmethod
    def shortage(cls, network: Network, lanes: int = LANES) -> str | None:
        """What the rule needs more of for this `network` than an engine of so many `lanes` has."""
        try:
            cls(network, lanes=lanes).compile()
        except NoRoomError as error:
            return str(error)
        return None

    @cached_property
    def compiled(self) -> lang.Compiled:
        """The program, compiled once."""
        return self.compile()

    def compile(self) -> lang.Compiled:
        """Trace and compile the program, unrolling as much of it as the engine has room for."""
        steps = (True, False) if self.network.steps <= MOST_UNROLLED_STEPS else (False,)
        *faster, plainest = map(Unrolling._make, product((True, False), steps, (True, False)))
        for unroll in faster:
            with suppress(NoRoomError):
                return self._compile(unroll)
        return self._compile(plainest)

    def _compile(self, unroll: Unrolling) -> lang.Compiled:
        with lang.Program(self.lanes) as program:
            self.encoder = self._encoder(unroll)
            self._declare_layers(unroll)
            self.targets = Targets(self.network.classes, self.lanes)
            self.declare()
            header = Scalar(), Scalar(), Scalar()
            with lang.entry("samples"), phase("input"):
                with branch(read() != 0):
                    for setting in header:
                        setting.set(read())
                self._stream(read(), *header)
        return program.compiled

    def _encoder(self, unroll: Unrolling) -> Encoder:
        grid, steps, recipe = self.network.grid, self.network.steps, self.recipe
        if self.network.events:
            return EventEncoder(grid, steps, self.lanes, unroll)
        moves = jitter_table(grid, recipe.jitter, recipe.wide_jitter, self.lanes)
        return RateEncoder(
            grid, steps, moves, unroll, burst=recipe.code == "burst", changes=self.takes_changes
        )

    def _declare_layers(self, unroll: Unrolling) -> None:  # noqa: B027 (a plain rule has none)
        pass

    def _stream(self, count: Number, seed: Scalar, rate: Scalar, send_scores: Scalar) -> None:
        """`seed` runs one sample ahead, as the encoder does."""
        wrong, updated, leaders = Scalar(), Scalar(), lang.Sum()
        self.encoder.open(count, seed)
        seed += SEED_STRIDE & -rate >> 31
        with lang.loop(count):
            stride = SEED_STRIDE & -rate >> 31  # inference keeps the seed 0, and so has no noise
            spikes, label = self.encoder.take(seed - stride)
            wrong += (leaders.scalar > 1).value  # of the sample before, so that nothing waits for it
            with phase("output"):
                self.targets.set(label)
            with phase("forward"):
                scores = self.forward(spikes)
            with phase("output"):
                self.targets.report(scores, send_scores, leaders)
                mistakes = self.mistakes()
            self.encoder.look_ahead()
            seed += stride
            with phase("output"), branch(mistakes > 0), branch(rate > 0):
                updated += 1
                lang.seed_rounding(seed ^ ROUNDING_SALT)
                with phase("update"):
                    self.learn(spikes, rate)
        lang.send(count - wrong - (leaders.scalar > 1).value)
        lang.send(updated)
