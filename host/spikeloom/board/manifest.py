"""build.json, which says what a build folder holds."""

import json
from pathlib import Path
from typing import Any

from spikeloom.core.errors import InputError
from spikeloom_fw.packets import engine_id
from spikeloom_overlay.boards import BOARD_NAMES

FORMAT = 1
MANIFEST, BITSTREAM, HANDOFF = "build.json", "spikeloom.bit", "spikeloom.hwh"


def manifest_text(board: str, lanes: int, clock_mhz: float, **more: Any) -> str:
    fields = {"format": FORMAT, "board": board, "lanes": lanes, "clock_mhz": clock_mhz}
    return json.dumps(fields | {"engine_id": engine_id(lanes)} | more, indent=2) + "\n"


def absence(folder: Path, *products: str) -> str | None:
    """Why the folder is no whole build, if it is not."""
    for name in (MANIFEST, *products):
        if not (folder / name).is_file():
            return f"{folder} has no {name}. Give a folder that `spikeloom board build` has filled."
    return None


def read_manifest(folder: Path, *products: str) -> dict[str, Any]:
    """The manifest of a build that is for this release's engine, and has these `products`."""
    if cause := absence(folder, *products):
        raise InputError(cause)
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8-sig"))
        current = manifest["format"] == FORMAT and manifest["engine_id"] == engine_id(manifest["lanes"])
        BOARD_NAMES.index(manifest["board"])
        manifest["base_address"] = int(manifest["base_address"] or 0)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / MANIFEST} is damaged. Run `spikeloom board build` again.") from None
    if not current:
        raise InputError(f"{folder} holds another engine version. Run `spikeloom board build` again.")
    return manifest
