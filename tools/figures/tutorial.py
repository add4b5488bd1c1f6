"""The figures of docs/tutorial.md, from mnist/ in the folder SPIKELOOM_DATA. About two CPU-minutes."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import spikeloom
from tools.figures.images import data_set
from tools.figures.seeded import IMAGES, Bench, median_and_worst, print_sections, print_table

EXAMPLES = Path(__file__).parents[2] / "examples"
SEEDS = 3


def examples(bench: Bench) -> None:
    rows = []
    for name, title in {
        "stdp": "STDP, 256 neurons, 1 epoch",
        "feedback_alignment": "feedback alignment, `192-128`, 20 epochs",
    }.items():
        sweep = bench.sweep(name, "images", SEEDS, rule=str(EXAMPLES / f"{name}.py"), data=data_set("mnist"))
        first = sweep.runs[0].summary
        accuracy = median_and_worst(sweep.values("test_accuracy"), ".2%", min)
        rows.append([title, accuracy, f"{first['counters']['cycles'] / first['work']:,.0f}"])
    print_table(["rule", f"test accuracy, median / worst of {SEEDS} seeds", "cycles to learn a sample"], rows)


def picture(bench: Bench) -> None:
    options = {"rule": EXAMPLES / "stdp.py", "quiet": True, "overwrite": True}
    run = spikeloom.train("images", bench.folder / "picture", data=data_set("mnist"), **options)
    shutil.copy(run.path / "weights.png", IMAGES / "stdp-weights.png")


def main(arguments: Sequence[str] = ()) -> None:
    print_sections([examples, picture], arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
