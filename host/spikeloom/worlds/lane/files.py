"""Users' centre lines, from CSV files."""

from pathlib import Path

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.data.table import Table

from .track import Track, track_through

X_NAMES = ("x_m", "x", "east", "easting")
Y_NAMES = ("y_m", "y", "north", "northing")


def read_track(path: str | Path, scale: float = 1.0) -> Track:
    """The closed road whose centre line passes through a file's points, one a row, times `scale`."""
    path = Path(path)
    table = Table(path, known=X_NAMES + Y_NAMES)
    return track_through(table.numbers(_coordinates(table, path)), scale, name=path.name)


def _coordinates(table: Table, path: Path) -> list[int]:
    x, y = table.find(*X_NAMES), table.find(*Y_NAMES)
    if x is not None and y is not None:
        return [x, y]
    if table.width < 2:
        raise InputError(f"{path.name} has only one column of numbers. A centre line needs an x and a y.")
    if table.width == 2:
        return [0, 1]
    if table.names:
        raise InputError(
            f"Cannot tell which columns of {path.name} hold x and y. Name them x and y, in metres."
        )
    # No coordinate of a closed line only ever rises, so such a column is a row number, a time or a distance.
    is_label = not table.holds_numbers(0) or (np.diff(table.numbers([0])[:, 0]) > 0).all()
    return [1, 2] if is_label else [0, 1]
