"""Which files in a folder are ours to replace or delete.

Each folder has a record of the files that we wrote there, with their hashes. Any other file is the user's,
and is never touched. One of ours that the user has edited is theirs too: it is not deleted, and is given
another name if its own is needed.
"""

import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from spikeloom.core import unrecorded
from spikeloom.core.errors import InputError
from spikeloom.core.files import write_atomically
from spikeloom.core.progress import say

RECORD = ".spikeloom-files"
HEADING = "# Format 1. The files that Spikeloom wrote here, and may replace. A name's last line counts.\n"
ANY, GONE = "*", "-"  # in place of a hash: the file is ours whatever it holds; it is ours no more


def recorded(folder: Path) -> dict[str, str]:
    """The hash of each of our files, by name. With no record they are told by their contents."""
    try:
        text = (folder / RECORD).read_text("ascii", "replace")
    except (FileNotFoundError, NotADirectoryError):
        fixed, changing = unrecorded.recognise(folder)
        return {name: digest(folder / name) for name in fixed} | dict.fromkeys(changing, ANY)
    lines = re.findall(r"(?m)^([0-9a-f]{64}|[*-]) (\S+)$", text)
    hashes = {unquote(name, errors="surrogateescape"): value for value, name in lines}
    # A folder may come from anyone, so its record cannot name a file outside it.
    return {
        name: value for name, value in hashes.items() if value != GONE and Path(name).name == name != ".."
    }


def is_foreign(path: Path) -> bool:
    """Whether something is there that we did not write."""
    return os.path.lexists(path) and path.name not in recorded(path.parent)


def is_users(path: Path) -> bool:
    """Whether something is there that we did not write, or that has been edited since."""
    expected = recorded(path.parent).get(path.name)
    return os.path.lexists(path) and expected != ANY and not (expected and expected == digest(path))


def refuse_foreign(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder in which a file of the user's has a name that is needed."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder.")
    for name in names:
        if is_foreign(folder / name):
            raise InputError(
                f"{folder} already holds {name}, which Spikeloom did not write and does not replace, even "
                "with --overwrite. Move it, or choose another folder."
            )


def claim(folder: Path, *names: str) -> None:
    """Record files that are about to be written bit by bit, or by another program."""
    refuse_foreign(folder, names)
    _note(folder, dict.fromkeys(names, ANY))


def write(path: Path, data: bytes | str, *, consent: bool = False) -> None:
    """Write and record a file. With `consent`, the user has named it and asked for it to be replaced."""
    data = data.encode() if isinstance(data, str) else data
    if not consent:
        _make_way(path)
    # The record comes first. After a crash in between, the old file counts as edited, and is kept.
    _note(path.parent, {path.name: hashlib.sha256(data).hexdigest()})
    write_atomically(path, data)


def move(path: Path, folder: Path) -> None:
    """Move one of our files, with its record, into another folder."""
    expected = recorded(path.parent)[path.name]
    _make_way(folder / path.name)
    _note(folder, {path.name: expected})
    path.replace(folder / path.name)


def remove(folder: Path, names: Iterable[str]) -> None:
    """Delete those of these files that are ours, and as we left them."""
    ours = recorded(folder)
    names = [name for name in names if name in ours and not is_users(folder / name)]
    if names:
        _note(folder, {})  # first, since without a record some files vouch for others
        for name in names:
            (folder / name).unlink(missing_ok=True)
        _note(folder, dict.fromkeys(names, GONE))


def remove_folder(folder: Path) -> None:
    """Delete our files in a folder, and the folder if it holds nothing else."""
    remove(folder, recorded(folder))
    (folder / RECORD).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def free_name(stem: str, is_taken: Callable[[str], bool]) -> str:
    """The first of STEM, STEM-2, STEM-3 and so on that is not taken."""
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(itertools.filterfalse(is_taken, names))


def digest(path: Path) -> str:
    """A file's SHA-256, or nothing if it is no file."""
    if not path.is_file():
        return ""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _make_way(path: Path) -> None:
    refuse_foreign(path.parent, [path.name])
    if is_users(path):
        aside = path.with_stem(free_name(f"{path.stem}.edited", lambda stem: path.with_stem(stem).exists()))
        path.rename(aside)
        say(f"{path} had been edited, so it is kept as {aside.name}.")


def _note(folder: Path, hashes: dict[str, str]) -> None:
    """Lines are only added, so processes that write different files lose none of each other's."""
    known, is_new = recorded(folder), not (folder / RECORD).exists()
    changes = known | hashes if is_new else dict(hashes.items() - known.items())
    lines = "".join(f"{value} {quote(os.fsencode(name))}\n" for name, value in sorted(changes.items()))
    if lines:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / RECORD).open("a", encoding="ascii") as stream:
            stream.write(HEADING * is_new + lines)
            stream.flush()
            os.fsync(stream.fileno())
