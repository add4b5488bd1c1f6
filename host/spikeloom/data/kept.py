"""Arrays given from Python. They wait in a private temporary folder, and only a run or a sweep keeps them.

Their file is named after its contents, so it is found again in a folder that has moved.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from spikeloom.core import ownership
from spikeloom.core.files import write_atomically

NAME = re.compile(r"[0-9a-f]{24}\.npz")
SWEEP, DEPTH = "sweep.json", 2  # marks a sweep's folder, which is at most so far above its runs

_scratch: ContextVar[list[TemporaryDirectory]] = ContextVar("scratch")  # its folder, once one is needed
_until_exit: list[TemporaryDirectory] = []


@contextmanager
def scratch() -> Iterator[None]:
    """Delete, when the block ends, what `save` has written in it."""
    folders: list[TemporaryDirectory] = []
    token = _scratch.set(folders)
    try:
        yield
    finally:
        _scratch.reset(token)
        for folder in folders:
            folder.cleanup()


def save(content: bytes) -> str:
    """The path of a temporary .npz file with this content."""
    folders = _scratch.get(_until_exit)
    if not folders:
        folders.append(TemporaryDirectory(prefix="spikeloom-"))
    path = Path(folders[0].name, f"{hashlib.sha256(content).hexdigest()[:24]}.npz")
    if not path.exists():
        write_atomically(path, content, private=True)
    return str(path)


def adopt(settings: Mapping[str, Any], folder: Path) -> dict[str, str]:
    """Put the arrays that settings name into a folder, unless its sweep has them. Returns their paths."""
    temporary = [Path(each.name).resolve() for each in _scratch.get(_until_exit)]
    for key, source in _files(settings).items():
        if source.exists() and key not in located(settings, folder):
            ownership.claim(folder, source.name)
            write_atomically(folder / source.name, source.read_bytes(), private=True)
    for source in _files(settings).values():
        if source.parent in temporary:  # now, so that a run that is killed leaves none there
            source.unlink(missing_ok=True)
    return located(settings, folder)


def located(settings: Mapping[str, Any], folder: Path) -> dict[str, str]:
    """The settings whose arrays are in a folder or in its sweep's, with their paths there."""
    above = folder.resolve().parents[:DEPTH]
    places = [folder.resolve(), *(place for place in above if (place / SWEEP).is_file())]
    paths = ((key, place / path.name) for key, path in _files(settings).items() for place in reversed(places))
    return {key: str(path) for key, path in paths if path.is_file()}


def drop_unused(folder: Path, *users: str) -> None:
    """Delete the arrays in a folder that none of its files `users` names."""
    if names := [name for name in ownership.recorded(folder) if NAME.fullmatch(name)]:
        text = b"".join((folder / user).read_bytes() for user in users if (folder / user).is_file())
        ownership.remove(folder, [name for name in names if name.encode() not in text])


def placeless(value: Any) -> Any:
    """A setting's value, without the folder if it names arrays."""
    return Path(value).name if _files({"": value}) else value


def _files(settings: Mapping[str, Any]) -> dict[str, Path]:
    texts = {key: Path(value) for key, value in settings.items() if isinstance(value, str)}
    return {key: path for key, path in texts.items() if NAME.fullmatch(path.name)}
