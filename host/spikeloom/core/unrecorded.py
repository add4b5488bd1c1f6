"""Our files in a folder that has no record of them, told by their contents. Release 0.1.0 kept no record."""

import json
import re
from contextlib import suppress
from pathlib import Path

HEAD_BYTES = 1 << 14
_NETWORK = rb'"__metadata__":\{.{0,120}"spikeloom":'

# What only our files have near their start, by name or else by ending.
MARKS = {
    ".html": rb"<title>.* \xc2\xb7 Spikeloom</title>",
    ".htm": rb"<title>.* \xc2\xb7 Spikeloom</title>",
    ".csv": rb"\A\W*run\W+task\W+score_name\W+score\W+source",
    ".md": rb"\A\| run \| task \| score \| board \|",
    ".safetensors": _NETWORK,
    "build.json": rb'"engine_id": \d+,\s+"base_address"',
    "drive.gif": rb"\AGIF89a\x00\x02\x14\x01",
    "power.csv": rb"seconds\W+watts\W+rail\W+status",
    "profile.toml": rb"(?m)^worst_misfit *=",
    "runs.csv": rb"\A\W*run\W.*backend\W+weights_sha256\W+wall_seconds",
    "scores.json": rb'"cycles_per_\w+": \S+\s+"backend":',
    "sweep.csv": rb"\A.*runs\W+(\w+)_median\W+\1_min",
    "sweep.json": rb'\A\{\s+"format": 1,\s+"runs": \{',
    "trajectories.csv": rb"\A\W*episode\W+step\W+x\W+y",
}
PAGES = (".html", ".htm", ".md")
JOURNAL, CHECKPOINT = "metrics.journal", "checkpoint.safetensors"
BUILD = ("build.json", "build.tcl", "settings.tcl", "spikeloom.v", "spikeloom.xdc")
VIVADO = ("spikeloom.bit", "spikeloom.hwh", "failure.txt", "build.log", "project", "reports")


def bears_mark(path: Path) -> bool:
    mark = MARKS.get(path.name, MARKS.get(path.suffix.lower()))
    if not (mark and path.is_file()):
        return False
    with suppress(PermissionError), path.open("rb") as stream:
        return bool(re.search(mark, stream.read(HEAD_BYTES)))
    return False


def recognise(folder: Path) -> tuple[list[str], list[str]]:
    """Our files that are written whole, and those that change."""

    def marked(*names: str) -> list[str]:
        return [name for name in names if bears_mark(folder / name)]

    # Reports and energy tables may have any name. A table's CSV goes with its Markdown.
    pages = (path.name for path in folder.glob("*") if path.suffix.lower() in PAGES)
    fixed = marked("scores.json", "energy.csv", *pages)
    fixed += marked(*(f"{name[:-3]}.csv" for name in fixed if name.endswith(".md")))
    changing = marked(CHECKPOINT, "sweep.json")
    if (folder / JOURNAL).is_file():
        fixed += ["config.toml", "summary.json", *_pictures(folder), *marked("trajectories.csv", "drive.gif")]
        changing += [CHECKPOINT, JOURNAL, "metrics.csv", *marked("power.csv", "initial.safetensors")]
    if "scores.json" in fixed:
        fixed += marked("trajectories.csv")
    if "sweep.json" in changing:
        fixed += marked("sweep.csv", "runs.csv")
    if marked("build.json"):
        fixed += BUILD
        changing += VIVADO
    return [name for name in fixed if (folder / name).is_file()], [
        name for name in changing if (folder / name).exists()
    ]


def _pictures(folder: Path) -> list[str]:
    try:
        return [
            f"{Path(name).name}.png"
            for name in json.loads((folder / "summary.json").read_bytes())["pictures"]
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return []
