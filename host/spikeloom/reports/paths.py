"""Paths as a report shows them: their last parts, which tell them apart and say nothing of this PC."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Any

ROOT = r"(?:/|[A-Za-z]:[\\/]|\\\\)"
START = r"""(?<![^\s'"=(])"""
FOLDERS = re.compile(rf"""{START}{ROOT}[^\s'"]*[\\/]""")  # of a path in a sentence


def short_names(paths: Sequence[PurePath]) -> list[str]:
    """As few of the paths' last parts as keep different ones apart."""
    for depth in range(1, max((len(path.parts) for path in paths), default=0) + 2):
        names = ["/".join(path.parts[1:][-depth:]) for path in paths]
        if len(set(names)) == len(set(paths)):
            break
    return names


def path_hider(values: Iterable[Any]) -> Callable[[Any], Any]:
    """A filter that shortens the absolute paths in a text. Those among `values` may hold any character."""
    texts = sorted({value for value in values if isinstance(value, str) and re.match(ROOT + ".", value)})
    paths = [PurePosixPath(text) if text[0] == "/" else PureWindowsPath(text) for text in texts]
    short = {}
    for text, path in zip(texts, paths, strict=True):
        short[text] = short_names([path, *(other for other in paths if other.name == path.name)])[0]
    short |= {_quoted(text): _quoted(name) for text, name in short.items()}
    known = re.compile(
        "|".join(START + re.escape(text) for text in sorted(short, key=len, reverse=True)) or "(?!)"
    )

    def hide(text: Any) -> Any:
        if type(text) is not str:  # markup has been through here already
            return text
        return FOLDERS.sub("", known.sub(lambda found: short[found[0]], text))

    return hide


def _quoted(text: str) -> str:
    """As it stands between a shell's quotes."""
    return text.replace("'", "'\"'\"'")
