"""Users' own Python files, and the record of which ones this user has named.

A stored network may come from anyone, so a file that it names is run only if that record has it.
"""

import hashlib
import importlib.util
import inspect
import re
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import platformdirs

from spikeloom.core.errors import InputError
from spikeloom.core.files import write_atomically

MARKS = platformdirs.user_cache_path("spikeloom") / "tasks"
MOST_MARKS = 1000
_PREFIX = "spikeloom_plugin_"


def mark_of(path: Path) -> str:
    """Stands for a file where its path must not be shown."""
    return hashlib.sha256(bytes(path)).hexdigest()


def trusted_file(place: str) -> Path | None:
    """The file of this path or mark, if this user has named it and it is still there."""
    is_mark = re.fullmatch("[0-9a-f]{64}", place)
    record = MARKS / (place if is_mark else mark_of(Path(place)))
    if not record.exists():
        return None
    path = Path(record.read_text("utf-8", "surrogateescape") if is_mark else place)
    return path if path.is_file() else None


def split_reference(text: str) -> tuple[Path, str] | None:
    """The file and any class of `FILE.py` or `FILE.py:Class`. None for other text."""
    match = re.fullmatch(r"(?s)(.*\.py)(?::([^/\\]*))?", text)
    return (Path(match[1]).expanduser().resolve(), match[2] or "") if match else None


def file_of(defined: type) -> Path | None:
    """The file of a class that `load` gave."""
    return Path(inspect.getfile(defined)) if defined.__module__.startswith(_PREFIX) else None


def subclasses(path: Path, base: type) -> list[Any]:
    """Run a file, and return the complete subclasses of `base` that it defines."""
    if not path.is_file():
        raise InputError(f"The {base.__name__.lower()} file {path} does not exist.")
    module = _imported(path, _PREFIX + mark_of(path)[:16])
    return [
        found
        for _, found in inspect.getmembers(module, inspect.isclass)
        if issubclass(found, base) and found.__module__ == module.__name__ and not inspect.isabstract(found)
    ]


def load(path: Path, name: str, base: type) -> Any:
    """The file's subclass of that name, or its only one. From now on the file is trusted."""
    found = subclasses(path, base)
    chosen = [each for each in found if name in ("", each.name, each.__name__)]
    if not found:
        raise InputError(f"{path} defines no complete subclass of spikeloom's {base.__name__}.")
    if len(chosen) != 1:
        names = ", ".join(each.__name__ for each in found)
        raise InputError(f"{path} defines {names}. Choose one, as in {path.name}:{found[0].__name__}")
    _trust(path)
    return chosen[0]


def _trust(path: Path) -> None:
    record = MARKS / mark_of(path)
    if trusted_file(record.name):
        with suppress(OSError):  # the cache may be read-only
            record.touch()  # it is the last to be forgotten now
        return
    from spikeloom_overlay.sim import toolchain

    write_atomically(record, str(path).encode("utf-8", "surrogateescape"), private=True)
    toolchain.trim(MARKS, "[0-9a-f]{64}", MOST_MARKS * toolchain.BLOCK_BYTES)


def _imported(path: Path, name: str) -> ModuleType:
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        sys.path.append(str(path.parent))  # as for a script, the files beside it can be imported
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
