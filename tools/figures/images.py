"""The figures of docs/images.md. About 4 CPU-minutes; --only chooses among the sections.

SPIKELOOM_DATA is a folder with mnist/ and nmnist/. Fashion-MNIST is taken from its fashion-mnist/ or from
Debian's package, and is downloaded if neither is there.
"""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import spikeloom
from spikeloom.data.sources import find_splits
from tools.figures.seeded import Bench, median_and_worst, print_sections, print_table

HEADER = ["data", "settings", "seeds", "accuracy: median / worst", "cycles to learn a sample", "to infer"]


def data_set(name: str) -> str:
    folders = Path(os.environ.get("SPIKELOOM_DATA", ""), name), Path("/usr/share/datasets", name)
    return next((str(folder) for folder in folders if folder.is_dir()), name)


def row(bench: Bench, title: str, task: str, seeds: int, data: object, **settings: Any) -> list[object]:
    shown = ", ".join(f"{key} {value}" for key, value in settings.items())
    sweep = bench.sweep(f"{title} {shown}".strip(), task, seeds, data=str(data), **settings)
    cycles = (f"{sweep.median(f'{part}_cycles_per_sample'):,.0f}" for part in ("train", "test"))
    accuracy = median_and_worst(sweep.values("test_accuracy"), ".2%", min)
    return [title, shown or "defaults", seeds, accuracy, *cycles]


def mnist_as(bench: Bench, name: str, count: int | None = None, inverted: bool = False) -> Path:
    """With only the first `count` training digits, but all the test digits."""
    train, test = (read() for read in find_splits(data_set("mnist")))
    x_train, x_test = (255 - part.items if inverted else part.items for part in (train, test))
    bench.folder.mkdir(parents=True, exist_ok=True)
    path = bench.folder / f"{name}.npz"
    np.savez(path, x_train=x_train[:count], y_train=train.labels[:count], x_test=x_test, y_test=test.labels)
    return path


def small(bench: Bench) -> None:
    rows = [row(bench, "MNIST, 500 training digits", "images", 5, mnist_as(bench, "few", 500))]
    print_table(HEADER, rows)


def large(bench: Bench) -> None:
    rows = [
        row(bench, "Fashion-MNIST", "images", 1, data_set("fashion-mnist")),
        row(bench, "MNIST, dark on white", "images", 1, mnist_as(bench, "inverted", inverted=True)),
        row(bench, "MNIST", "images", 3, data_set("mnist"), net="192-128", epochs=10),
    ]
    print_table(HEADER, rows)


def one_call(_: Bench) -> None:
    digits = find_splits("mnist-small").train()
    with spikeloom.Classifier(784, 10, "256") as model:
        model.predict(digits.items[0])
        began = time.perf_counter()
        for picture, label in zip(digits.items, digits.labels, strict=True):
            model.learn(picture, label)
        microseconds = (time.perf_counter() - began) / len(digits) * 1e6
    print_table(["call", "wall time on the twin"], [["`learn`, 784-256-10", f"{microseconds:.0f} us"]])


def main(arguments: Sequence[str] = ()) -> None:
    print_sections([small, large, one_call], arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
