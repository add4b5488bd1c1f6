"""The rule's numbers. Rates, values and rewards count 65,536 for one spike a tick."""

from typing import Annotated, Literal

from pydantic import Field

from spikeloom.core.settings import PowerOfTwo, Section

LEAST_WEIGHT, MOST_WEIGHT = 4096, 131_071
CRITIC_THRESHOLD = 131_072
MOST_REWARD = 131_071

Weight = Annotated[int, Field(ge=LEAST_WEIGHT, le=MOST_WEIGHT)]
Rate = Annotated[float, Field(ge=0, le=2700)]
Share = Annotated[float, Field(ge=0, le=1)]
Noise = Annotated[int, Field(ge=0, le=131_071)]
Episodes = Annotated[float, Field(gt=0)]
Drive = Annotated[int, Field(ge=4, le=65_535)]
Reward = Annotated[int, Field(ge=0, le=MOST_REWARD)]


class CriticSettings(Section):
    """The defaults are the maze's `tuned` recipe."""

    frame_ticks: PowerOfTwo = Field(
        64,
        ge=4,
        le=512,
        description="M: ticks in a frame, and taps of the filter; a power of two.",
        json_schema_extra={"alias": "--filter-length"},
    )
    filter: Literal["box", "triangular"] = Field("triangular", description="Over the critic's spikes.")
    residue: Literal["keep", "random", "zero"] = Field(
        "keep", description="What a place cell keeps after a spike: keep, random or zero."
    )
    critic_weight: Weight = Field(12_288, description="At the start; the critic's threshold is 131,072.")
    reference: bool = Field(True, description="Subtract a second critic that never learns.")
    value_offset: int = Field(6553, ge=-65_536, le=65_536, description="Added to the filtered spikes.")
    critic_rate: Rate = Field(640, description="The critic's learning rate.")
    critic_trace: Share = Field(0.5, description="What a frame keeps of the critic's eligibility.")
    rates_halve_after: Episodes | None = Field(200, description="Rates are divided by 1 + episode / this.")
    stochastic_rounding: bool = Field(False, description="Round weight changes at random.")
    swap_slots: bool = Field(False, description="A control: swap causal and anti-causal coincidences.")


class ActorSettings(CriticSettings):
    discount: Share = Field(63 / 64, description="Gamma, for each frame.")
    actor_weight: Weight = Field(65_535, description="At the start.")
    actor_threshold: Weight = Field(32_767, description="Rivals fire when one of them reaches it.")
    actor_rate: Rate = Field(96, description="The actors' learning rate.")
    actor_trace: Share = Field(0.5, description="What a frame keeps of the actors' eligibility.")
    actor_decay: int = Field(4, ge=0, le=64, description="65,536ths of the way back to the start, a spike.")
    white_noise: Noise = Field(6143, description="The reach of the noise that is drawn each tick.")
    slow_noise: Noise = Field(65_535, description="The reach of the noise that is held for frames.")
    slow_redraw: Share = Field(0.2, description="The chance that a frame draws the slow noise anew.")
    noise_halves_after: Episodes | None = Field(
        40, description="Slow noise is divided by 1 + episode / this."
    )
