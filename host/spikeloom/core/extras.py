"""Libraries that only some users install."""

import importlib
from types import ModuleType

from spikeloom.core.errors import SpikeloomError


def need(module: str, *, extra: str) -> ModuleType:
    """Import an optional library, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SpikeloomError(
            f'This needs {module}, which cannot be imported ({error}). Run: pip install "spikeloom[{extra}]"'
        ) from error
