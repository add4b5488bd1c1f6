"""Sensor features: a CSV table with a column of labels."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.core.progress import say
from spikeloom.data import limits
from spikeloom.data.samples import Samples, class_key
from spikeloom.data.table import Table

LABEL_NAMES = ("label", "labels", "class", "target", "category", "class_label", "class_name")
MOST_TEXT_COLUMNS = 16  # that are searched for the classes; each costs a pass over the table
NOT_A_FEATURE = re.compile(r"id|index|idx|unnamed_0|row|(sample|row)_(id|no|number)|timestamp")


def read_features(path: Path, label: str | None = None, columns: list[str] | None = None) -> Samples:
    """`label` is a column's name or its number from 1. `columns` are the features that a network expects."""
    table = Table(path, [*LABEL_NAMES, *(columns or ()), *([label] if label and not label.isdigit() else ())])
    label_column = _label_column(table, label)
    chosen = _feature_columns(table, label_column, columns)
    samples = Samples.labelled(table.numbers(chosen), table.text(label_column), path)
    return replace(samples, columns=[table.names[n] for n in chosen] if table.names else None)


def read_unlabelled(path: Path, count: int, label: str | None, columns: list[str] | None) -> np.ndarray:
    """The `count` features of each row, whether or not the table has labels too."""
    table = Table(path, [*LABEL_NAMES, *(columns or ())])
    chosen = _feature_columns(table, table.find(*LABEL_NAMES), columns)
    if len(chosen) == count + 1:
        chosen = _feature_columns(table, _label_column(table, label), columns)
    return table.numbers(chosen)


def _feature_columns(table: Table, label_column: int | None, expected: list[str] | None) -> list[int]:
    if expected and table.names:
        if missing := [name for name in expected if name not in table.names]:
            raise InputError(
                f"{table.path} has no column '{missing[0]}', which the network learnt from. Add it."
            )
        return [table.find(name) or 0 for name in expected]
    names = table.names or [f"column {n + 1}" for n in range(table.width)]
    others = [n for n in range(table.width) if n != label_column]
    # pandas writes its row numbers in a first column with no name.
    chosen = [
        n for n in others if table.holds_numbers(n) and not NOT_A_FEATURE.fullmatch(names[n] or "index")
    ]
    if not chosen:
        raise InputError(f"{table.path} has no column of numbers to learn from. Add the features.")
    if left_out := [names[n] or f"column {n + 1}" for n in sorted({*others} - {*chosen})]:
        say(f"Not features, being text, empty or row numbers: {', '.join(left_out)}.")
    return chosen


def _label_column(table: Table, label: str | None) -> int:
    if label is not None:
        column = table.find(label)
        if column is None and label.isdecimal() and 1 <= int(label) <= table.width:
            column = int(label) - 1
        if column is None:
            choices = ", ".join(table.names[:20]) or f"numbered 1 to {table.width}"
            raise InputError(f"{table.path} has no column '{label}' for --label. Its columns are {choices}.")
        return column
    if (column := table.find(*LABEL_NAMES)) is not None:
        return column
    worded = [n for n in range(table.width) if not table.holds_numbers(n)]
    text = [n for n in worded[:MOST_TEXT_COLUMNS] if _looks_like_classes(table, n)]
    ends = (n for n in (table.width - 1, 0) if not text and _looks_like_classes(table, n))
    column = text[0] if len(text) == 1 else next(ends, None)
    if column is None:
        raise InputError(
            f"It is unclear which column of {table.path} holds the classes. Name it with --label."
        )
    say(f"Taking the classes from column {table.names[column] if table.names else column + 1} (--label).")
    return column


def _looks_like_classes(table: Table, column: int) -> bool:
    try:
        cells = table.text(column)
    except InputError:
        return False
    distinct = {class_key(cell) for cell in set(cells)}
    has_fractions = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in distinct)
    return 2 <= len(distinct) <= min(len(cells) // 2, limits.CLASSES) and not has_fractions
