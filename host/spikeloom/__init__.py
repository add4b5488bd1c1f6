"""A spiking neural network accelerator that learns on the chip."""
# ruff: noqa: F401 (the imports below are for editors and type checkers)

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spikeloom.board.build import build
    from spikeloom.board.selftest import selftest
    from spikeloom.core.errors import InputError, SpikeloomError
    from spikeloom.core.score import Score
    from spikeloom.data.scaling import Scaling
    from spikeloom.deployment import deploy
    from spikeloom.energy.calibration import calibrate
    from spikeloom.energy.measurement import measure_energy
    from spikeloom.formats.nir.importing import import_nir
    from spikeloom.link import connect
    from spikeloom.link.serving import serve
    from spikeloom.link.toolchain import setup
    from spikeloom.models.agent import Agent
    from spikeloom.models.classifier import Classifier
    from spikeloom.power.installer import install_meter
    from spikeloom.runs.folder import Run
    from spikeloom.runs.settings import Settings
    from spikeloom.runs.task import Block, Evaluation, Picture, Task
    from spikeloom.sweeps.running import sweep
    from spikeloom.sweeps.table import Sweep
    from spikeloom.workflows.animation import animate
    from spikeloom.workflows.demo import demo
    from spikeloom.workflows.exporting import export
    from spikeloom.workflows.predicting import predict
    from spikeloom.workflows.reporting import report
    from spikeloom.workflows.training import evaluate, resume, train

# Each name is imported when it is first used, so that the command line starts quickly.
_HOMES = {
    "models.agent": ["Agent"],
    "board.build": ["build"],
    "board.selftest": ["selftest"],
    "models.classifier": ["Classifier"],
    "data.scaling": ["Scaling"],
    "deployment": ["deploy"],
    "energy.calibration": ["calibrate"],
    "power.installer": ["install_meter"],
    "energy.measurement": ["measure_energy"],
    "core.errors": ["InputError", "SpikeloomError"],
    "workflows.exporting": ["export"],
    "formats.nir.importing": ["import_nir"],
    "link": ["connect"],
    "link.serving": ["serve"],
    "workflows.predicting": ["predict"],
    "workflows.reporting": ["report"],
    "workflows.demo": ["demo"],
    "runs.folder": ["Run"],
    "runs.settings": ["Settings"],
    "runs.task": ["Block", "Evaluation", "Picture", "Score", "Task"],
    "workflows.training": ["evaluate", "resume", "train"],
    "sweeps.running": ["sweep"],
    "sweeps.table": ["Sweep"],
    "workflows.animation": ["animate"],
    "link.toolchain": ["setup"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
