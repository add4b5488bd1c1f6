"""From settings and data to a network that fits, and learning rates that suit it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from spikeloom.core.checkpoint import Checkpoint
from spikeloom.core.errors import InputError
from spikeloom.core.settings import validated
from spikeloom.data.samples import spread
from spikeloom.data.scaling import FITTED_SAMPLES
from spikeloom.rules.spike_bp import (
    TUNED,
    Network,
    Neuron,
    Recipe,
    SpikeBP,
    check_fit,
    largest_that_fits,
    parse_layers,
    rows_by_layer,
)
from spikeloom.rules.spike_bp.recipe import MAX_SHIFT, MIN_SHIFT
from spikeloom.tasks.classifying.settings import RECIPES, ClassifierSettings
from spikeloom_overlay import isa

DEFAULT_NET = "256"
RECIPE_ACTIVITY = 100  # the input spikes a step for which the recipes' values hold: MNIST's
SPARSE = 1 / 5  # of the inputs spiking in a step; denser pictures lose by jitter
FEW_PICTURES = 2000  # fewer are soon all within the hinge, and learning would stop early
CONVOLUTION = {"first_sigma": 0.2, "first_shift": 7, "hidden_shift": 7, "output_shift": 7}


def as_picture(shape: Sequence[int]) -> tuple[int, int, int]:
    """To the engine, features are a picture of one line."""
    height, width, channels = (1, *shape, 1) if len(shape) == 1 else shape
    return height, width, channels


def network_of(settings: ClassifierSettings, facts: Mapping[str, Any]) -> Network:
    """`facts` are those stored with a network: `shape`, `classes`, and perhaps `binning` and `neurons`."""
    layers = parse_layers(settings.net or DEFAULT_NET)
    imported = dict(enumerate(facts.get("neurons", ())))
    kind = Neuron(negative_spikes=settings.negative_spikes, reset=settings.reset)
    layers = tuple(
        replace(layer, neuron=replace(kind, **imported.get(n, {}))) for n, layer in enumerate(layers)
    )
    shape = as_picture(facts["shape"])
    return Network(shape, layers, len(facts["classes"]), settings.time_steps, events="binning" in facts)


def fitting_network(settings: ClassifierSettings, facts: Mapping[str, Any], lanes: int) -> Network:
    """The one asked for, or else the default, narrowed if that makes it fit."""
    network = network_of(settings, facts)
    return network if settings.net else largest_that_fits(network, lanes) or network


def saved_rule(saved: Checkpoint, lanes: int, where: object) -> tuple[ClassifierSettings, SpikeBP]:
    """The rule that runs a saved classifier, with its settings."""
    if not {"shape", "classes"} <= saved.facts.keys():
        raise InputError(f"{where} holds a network of the task {saved.task}. Give one of images or events.")
    settings = saved_settings(saved)
    rule = SpikeBP(network_of(settings, saved.facts), recipe_of(settings), lanes)
    check_fit(rule)
    return settings, rule


def saved_settings(saved: Checkpoint) -> ClassifierSettings:
    own = {key: value for key, value in saved.settings.items() if key in ClassifierSettings.model_fields}
    return validated(ClassifierSettings, own)


def recipe_of(settings: ClassifierSettings) -> Recipe:
    given = {field.name: getattr(settings, field.name) for field in fields(Recipe)}
    return replace(
        RECIPES.get(settings.recipe, Recipe()), **{k: v for k, v in given.items() if v is not None}
    )


def activity(network: Network, encoded: np.ndarray | None) -> float:
    """The mean of input spikes in a step."""
    inputs = math.prod(network.shape)
    if encoded is None:  # a guess: half of a few features spike, and an eighth of a picture's pixels
        return min(inputs / 2, max(inputs / 8, 64))
    return float(spread(encoded, FITTED_SAMPLES).mean()) * inputs / (1 if network.events else 256)


def open_choices(
    settings: ClassifierSettings, network: Network, encoded: np.ndarray | None, *, is_all: bool = False
) -> dict[str, Any]:
    """Values for the recipe's settings that are still None, from some samples or from all to be learnt."""
    movable = not network.events and min(network.shape[:2]) > 1
    if settings.jitter and not movable:
        raise InputError("Only pictures can be jittered. Set jitter=0.")
    spikes = max(activity(network, encoded), 1)
    base = RECIPES.get(settings.recipe, TUNED)
    is_sparse = spikes < SPARSE * math.prod(network.shape)
    jitters, is_tuned_dense = movable and is_sparse, base is TUNED and not network.layers[0].kernel
    is_few = is_all and encoded is not None and len(encoded) < FEW_PICTURES
    if is_tuned_dense and movable and not is_sparse:
        base = replace(base, code="spread")  # grey pictures learn better for it, at twice the cycles
    if is_tuned_dense and jitters and is_few:
        base = replace(
            base, hinge=False, jitter=1.0, first_shift=base.first_shift - 1, first_sigma=base.first_sigma / 2
        )
    shift = base.first_shift + math.floor(math.log2(spikes)) - math.floor(math.log2(RECIPE_ACTIVITY))
    chosen = vars(base) | {
        "first_sigma": round(base.first_sigma * math.sqrt(RECIPE_ACTIVITY / spikes), 4),
        "first_shift": min(max(shift, MIN_SHIFT), MAX_SHIFT),
        "jitter": base.jitter * jitters,
    }
    chosen |= CONVOLUTION if network.layers[0].kernel else {}
    return {key: value for key, value in chosen.items() if getattr(settings, key) is None}


def rows_table(network: Network, lanes: int) -> str:
    rows = rows_by_layer(network, lanes)
    shapes = ["x".join(map(str, shape)) if shape[:2] != (1, 1) else shape[2] for shape in network.shapes]
    lines, free = [f"{'layer':<24}{'neurons':>12}{'rows used':>11}{'rows free':>11}"], isa.ROWS
    for (name, used), shape in zip(rows.items(), [*shapes, network.classes], strict=True):
        free -= used
        lines.append(f"{name:<24}{shape:>12}{used:>11,}{free:>11,}")
    return "\n".join([*lines, f"{'total':<36}{sum(rows.values()):>11,}{free:>11,}"])
