"""The settings of a Spike-BP classifier, and of its training."""

import re
from collections.abc import Callable
from dataclasses import asdict, fields
from os import PathLike
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, create_model

from spikeloom.data.limits import SENSOR_SIDE
from spikeloom.rules.spike_bp import FAST, PAPER, TUNED, Recipe, parse_layers
from spikeloom.rules.spike_bp.network import MAX_STEPS
from spikeloom.runs.settings import Settings

RECIPES = {"tuned": TUNED, "paper": PAPER, "fast": FAST}
FROM_THE_DATA = ("code", "hinge", "jitter", "first_shift", "hidden_shift", "output_shift", "first_sigma")
BOUNDS: dict[str, Any] = {key: {"ge": 0, "le": 1} for key in ("jitter", "dead_zone", "first_sigma")}
MEANINGS = {
    "code": "An input's spikes come in a last burst, or spread over all steps. none: from the data.",
    "hinge": "An output beyond its target has no error. none: from the data.",
    "dead_zone": "A sample with no larger error is not learnt from.",
    "wide_gate": "Errors reach charged neurons too, and none that are saturated.",
    "jitter": "The chance that a training picture moves by up to a pixel. none: from the data.",
    "wide_jitter": "Jitter moves some pictures by 2 pixels.",
    "learn_leaks": "Leaks learn along with the weights.",
    "first_shift": "The first layer learns at the rate 2^-shift. none: from the data.",
    "hidden_shift": "The same for further hidden layers.",
    "output_shift": "The same for the output layer.",
    "first_sigma": "Of the first layer's initial weights, in thresholds. none: from the data.",
}


def recipe_settings(name: str) -> dict[str, Any]:
    """What a recipe fixes, leaving open what depends on the data."""
    return {key: value for key, value in asdict(RECIPES[name]).items() if key not in FROM_THE_DATA}


def pair(text: str) -> tuple[int, int]:
    """Width and height from `WxH`, or from one number for a square."""
    if not (match := re.fullmatch(r"([1-9][0-9]*)(?:\s*[x,*]\s*([1-9][0-9]*))?", text.strip().lower())):
        raise ValueError("write a width and a height, such as 32x24")
    sides = int(match[1]), int(match[2] or match[1])
    if max(sides) > SENSOR_SIDE:
        raise ValueError(f"a side is past the limit of {SENSOR_SIDE:,}")
    return sides


def also_in_memory(keep: Callable[[Any], str]) -> BeforeValidator:
    """Lets a path setting take data from Python, which `keep` saves to a file."""
    return BeforeValidator(lambda data: data if isinstance(data, str | PathLike | None) else keep(data))


Size = Annotated[str, AfterValidator(lambda text: "{}x{}".format(*pair(text)))]
Layers = Annotated[str, AfterValidator(lambda text: "-".join(map(str, parse_layers(text))))]

_recipe_fields: dict[str, Any] = {
    field.name: (
        field.type | None,  # type: ignore[operator]
        Field(None, description=MEANINGS.get(field.name), **BOUNDS.get(field.name, {})),
    )
    for field in fields(Recipe)
}
RecipeSettings: Any = create_model("RecipeSettings", __base__=Settings, **_recipe_fields)


class ClassifierSettings(RecipeSettings):
    net: Layers | None = Field(None, description="The hidden layers. none: a network that fits.")
    time_steps: int = Field(4, ge=1, le=MAX_STEPS, description="Steps for each sample.")
    negative_spikes: bool = Field(True, description="A neuron may take back a spike.")
    reset: Literal["subtract", "zero"] = Field("subtract", description="What a spike does to the potential.")
    rate: float = Field(1, ge=0, lt=2, description="Multiplies every layer's learning rate.")


class TrainingSettings(ClassifierSettings):
    data: str | None = None
    test_data: str | None = None
    epochs: int | None = Field(
        None, ge=1, description="Passes over the data. none: 30, or 100 for a small set."
    )
    limit: int | None = Field(None, ge=1, description="Use only this many training and test samples.")
    hold_out: float = Field(0.2, gt=0, lt=1, description="The share kept for the test, if no split is given.")
    validation: float = Field(
        0, ge=0, lt=1, description="A share of the training data to score each epoch on."
    )
    split_seed: int = Field(0, ge=0, description="Seeds which samples are held out.")
