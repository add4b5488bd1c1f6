"""Reading TOML and JSON, writing CSV, and replacing a file all at once."""

import csv
import json
import os
import tomllib
import uuid
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from spikeloom.core.errors import InputError

PathLike = str | os.PathLike[str]

MAX_TOML_BYTES = 1 << 20
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
PARTIAL_SUFFIX = ".partial"


def write_atomically(path: PathLike, data: bytes | str, *, private: bool = False) -> None:
    """Replace a file so that a crash or a full disk leaves the old contents or the new, never a part.

    A `private` file can be read by its owner alone.
    """
    path = Path(path)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.touch(0o600 if private else 0o666)
        with partial.open("wb") as stream:
            stream.write(data.encode() if isinstance(data, str) else data)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def read_toml(path: PathLike) -> dict[str, Any]:
    """Read a TOML file with any line ends, with or without a byte-order mark."""
    try:
        with Path(path).open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_TOML_BYTES + 1)
        if len(text) > MAX_TOML_BYTES:
            raise InputError(f"{path} is larger than {MAX_TOML_BYTES >> 20} MiB, the limit for a TOML file.")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write lines such as rate = 0.5 or name = "text", '
            "and begin any other line with #."
        ) from error


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Lines of CSV, whose text a spreadsheet never takes for a formula."""
    lines: list[str] = []
    # csv quotes only the line ends that its terminator holds, so it is given both and one is cut.
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(
        map(_inert, row) for row in rows
    )
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def read_json(path: Path, version: int, way_out: str) -> dict[str, Any]:
    """Read a JSON file of ours, which must have the format `version`. `way_out` goes with damage."""
    try:
        values = json.loads(path.read_bytes())
        found = values["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. {way_out}") from error
    if found != version:
        raise InputError(f"{path} has format {found}, and this version reads {version}.")
    return values


def _inert(cell: object) -> object:
    if not (isinstance(cell, str) and cell.startswith(FORMULA_STARTS)):
        return cell
    is_number = cell[0] in "+-" and cell[1:].replace(".", "", 1).isdecimal()
    return cell if is_number else "'" + cell
