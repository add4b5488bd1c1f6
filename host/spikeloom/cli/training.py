"""`spikeloom train TASK`, for each task in the catalog. Its flags come from the task's settings."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import spikeloom
from spikeloom.cli.commands import print_run
from spikeloom.cli.options import Call, Option, command, option
from spikeloom.core.settings import describe_settings
from spikeloom.runs.task import Task
from spikeloom.tasks import BUILT_IN
from spikeloom.workflows.catalog import find_task
from spikeloom.workflows.plan import make_plan

NEEDS = {"dry_run": "dry_run", "animate": "drive"}  # the options that a task has only with some method


def __getattr__(name: str) -> Callable:
    if name not in (*BUILT_IN, "custom"):
        raise AttributeError(name)
    kind = find_task(name) if name in BUILT_IN else Task
    target = partial(spikeloom.train, name) if name in BUILT_IN else spikeloom.train
    absent = [key for key, method in NEEDS.items() if not hasattr(kind, method)]
    return command(target, train, list(flags(kind)), without=absent)


def flags(kind: type[Task]) -> Iterator[Option]:
    """A setting's `json_schema_extra` may give its flag an `alias`, or say that it can be `repeated`."""
    recipes = kind.recipes_for({})
    defaults = next(iter(recipes.values()))
    for name in dict.fromkeys([*kind.flags, "seed", "recipe", "init"]):
        field = kind.settings_type.model_fields[name]
        extra: Any = field.json_schema_extra or {}
        hint = Sequence[str] if extra.get("repeated") else field.annotation
        default, text = defaults.get(name, None if field.is_required() else field.default), field.description
        if name == "recipe" and len(recipes) > 1:
            default, text = next(iter(recipes)), f"The set of defaults: {', '.join(recipes)}."
        yield option(name, hint, default, text, alias=extra.get("alias"))


def train(call: Call, *, list_settings: bool = False, dry_run: bool = False, animate: bool = False) -> None:
    """Train, and print the results.

    Args:
        list_settings: Print every setting with its value and meaning, and do not train.
        dry_run: Print the engine's rows that each layer would use, and do not train.
        animate: Also write drive.gif: the scoring lap, next to what the camera sees.
    """
    device = call.keywords["device"]
    if not (list_settings or dry_run):
        print_run(run := call())
        if animate:
            spikeloom.animate(run, device=device, overwrite=True, quiet=True)
        return
    given = inspect.signature(spikeloom.train).bind(*call.args, **call.keywords).arguments
    plan = make_plan(given["task"], given.get("settings", {}), given["config"])
    if list_settings:
        print(describe_settings(plan.settings))
        return
    with spikeloom.connect(device) as link:
        for text in plan.task(plan.settings, link, plan.origin).dry_run():  # type: ignore[attr-defined]
            print(text)
