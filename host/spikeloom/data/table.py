"""The one reader of CSV tables, as people and spreadsheets save them."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.data import limits
from spikeloom.data.files import read_bytes

SEPARATORS = "\t;,| "
LAYOUT_ROWS = 200  # the layout is judged from this many rows
NUMBER = re.compile(r"[-+]?(?=[.,]?\d)[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
WITH_UNIT = re.compile(r"[$€£]? ?-?\d[\d.,]*( ?[%°]C?| [^\W\d]{1,4})?")
EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a fraction or a thousand
GROUPED = {mark: re.compile(rf"[-+]?\d{{1,3}}(\{mark}\d{{3}})+([.,]\d*)?") for mark in ".,"}
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
TOTALS = {"total", "totals", "sum"}

Row = tuple[int, list[str]]  # a line number and the cells


def column_key(name: str) -> str:
    """The form in which column names are compared: `# X (m)` and `x_m` are the same."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def _plain(cell: str) -> str:
    return re.sub(r"\s(?=\d{3})", "", unicodedata.normalize("NFKC", cell).strip()).replace("\u2212", "-")


def _is_number(cell: str) -> bool:
    """A number with a unit counts, so that its column is refused instead of passed over as text."""
    return bool(NUMBER.fullmatch(_plain(cell)) or WITH_UNIT.fullmatch(cell))


class Table:
    """A table of mostly numbers. Cells are parsed when asked for, so memory stays near the file's size.

    `known` holds column names that the caller expects; they tell the header from titles and units.
    """

    def __init__(self, path: str | Path, known: Collection[str] = ()) -> None:
        self.path = Path(path)
        try:
            self._text = read_bytes(self.path, limits.TABLE_BYTES).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        self._separator = max(SEPARATORS, key=self._share_of_numbers)
        top = list(islice(self._parse(self._separator), LAYOUT_ROWS))
        body = [cells for _, cells in top if any(map(_is_number, cells))]
        if not body:
            raise InputError(f"{path} has no rows of numbers. It should be a CSV table, a row a line.")
        self.width = Counter(map(len, reversed(body))).most_common(1)[0][0]
        self._first_line, header = self._find_start(top, body, {column_key(name) for name in known})
        self.width = max(self.width, len(header))
        self.names = [column_key(name) for name in header + [""] * (self.width - len(header)) if header]
        """The columns' names as `column_key` gives them; empty if there is no header."""
        self._top = list(islice(self._rows(), LAYOUT_ROWS))
        if not self._top:
            raise InputError(f"{path} has a header but no rows. Add a row for each sample.")

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the header has."""
        for key in map(column_key, names):
            if self.names.count(key) > 1:
                raise InputError(f"{self.path} has several columns named '{key}'. Rename all but one.")
            if key in self.names:
                return self.names.index(key)
        return None

    def holds_numbers(self, column: int) -> bool:
        """Whether the column is one of numbers, even if some cells are faulty; not text, not empty."""
        filled = [cells[column] for _, cells in self._top if cells[column].strip()]
        return 2 * sum(map(_is_number, filled)) > len(filled)

    def text(self, column: int) -> list[str]:
        """A column's cells, none of which may be empty."""
        found = []
        for line, cells in self._rows():
            found.append(" ".join(unicodedata.normalize("NFC", cells[column]).split()))
            if not found[-1]:
                raise InputError(f"{self._place(line, column)} is empty. Fill it in or delete the row.")
        return found

    def numbers(self, columns: Sequence[int], dtype: type = np.float64) -> np.ndarray:
        """These columns as a (rows, columns) array of finite numbers."""
        with np.errstate(over="ignore"):
            rows = (self._row_numbers(line, cells, columns, dtype) for line, cells in self._rows())
            return np.fromiter(rows, np.dtype((dtype, (len(columns),))))

    @cached_property
    def lines(self) -> list[int]:
        """The line of the file on which each row ends, for messages."""
        return [line for line, _ in self._rows()]

    def _parse(self, separator: str) -> Iterator[Row]:
        lines = (match[0] for match in LINE.finditer(self._text))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                while cells and not cells[-1].strip():
                    cells.pop()
                if cells:
                    yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{self.path}, line {reader.line_num}: {error}. Check its quotes.") from None

    def _share_of_numbers(self, separator: str) -> float:
        try:
            rows = [cells for _, cells in islice(self._parse(separator), LAYOUT_ROWS // 4)]
        except InputError:  # a long line is one overlong cell to the wrong separator
            return -1
        split = [cells[:LAYOUT_ROWS] for cells in rows if len(cells) > 1]
        return sum(sum(map(_is_number, cells)) / len(cells) for cells in split)

    def _find_start(self, top: list[Row], body: list[list[str]], known: set[str]) -> tuple[int, list[str]]:
        """The first line of data, and the header above it."""
        counts = Counter(column for cells in body for column, cell in enumerate(cells) if _is_number(cell))
        numeric = {column for column, count in counts.items() if 2 * count > len(body)}
        headers: list[list[str]] = []

        def known_names(cells: list[str]) -> int:
            return len(known.intersection(map(column_key, cells)))

        for line, cells in top:
            numbers = [cell.strip() for cell in cells if _is_number(cell)]
            is_wide = 2 * sum(bool(cell.strip()) for cell in cells) > self.width
            # Columns may be named by numbers: pandas counts from 0, and a spectrum gives wavelengths.
            counts_up = len(numbers) > 4 and numbers == [str(n) for n in range(len(numbers))]
            is_header = not headers and (counts_up or known_names(cells))
            in_place = sum(_is_number(cell) for column, cell in enumerate(cells) if column in numeric)
            is_data = 2 * in_place > len(numeric) if not headers else in_place > 0
            if is_data and not is_header and not self._is_comment(cells) and (is_wide or headers):
                return line, max(headers, key=lambda row: (known_names(row), len(set(row))), default=[])
            if is_wide and (known_names(cells) or len(cells) >= self.width):
                headers.append(cells)
        raise InputError(f"{self.path} has no rows of numbers below its header. Add a row for each sample.")

    def _is_comment(self, cells: list[str]) -> bool:
        return cells[0].startswith(("#", "```")) and len(cells) != self.width

    def _rows(self) -> Iterator[Row]:
        first_cells: set[str] = set()
        total: Row | None = None  # held back: a row that starts with "Total" is data unless it is the last
        for line, cells in self._parse(self._separator):
            if line < self._first_line or self._is_comment(cells):
                continue
            if len(cells) > self.width:
                raise InputError(
                    f"{self.path}, line {line} has {len(cells)} cells where other rows have {self.width}. "
                    f"Put quotes around any cell that holds {self._separator!r}."
                )
            if total:
                yield total
            row = line, cells + [""] * (self.width - len(cells))
            first = next(filter(None, cells)).strip().casefold()
            total = row if first in TOTALS - first_cells else None
            if total:
                first_cells.add(first)
            else:
                yield row

    @cached_property
    def _decimal_mark(self) -> str | None:
        """From the first number that can be read in only one way; None if there is none."""
        if "," not in self._text or (self._separator == "," and '"' not in self._text):
            return "."
        for _, cells in self._rows():
            for cell in (_plain(cell) for cell in cells if "," in cell or "." in cell):
                if NUMBER.fullmatch(cell) and not EITHER_WAY.fullmatch(cell):
                    last = max(".,", key=cell.rfind)
                    return last if cell.count(last) == 1 else ".,".replace(last, "")
        return None

    def _row_numbers(self, line: int, cells: list[str], columns: Sequence[int], dtype: type) -> np.ndarray:
        if self._decimal_mark != ",":
            try:
                row: np.ndarray = np.array([cells[column] for column in columns], dtype)
                if np.isfinite(row).all():
                    return row
            except ValueError:
                pass  # cell by cell, below
        return np.array([self._number(cells[column], line, column, dtype) for column in columns], dtype)

    def _number(self, cell: str, line: int, column: int, dtype: type) -> float:
        text = _plain(cell)
        if self._decimal_mark is None and "," in text and EITHER_WAY.fullmatch(text):
            raise InputError(
                f"{self._place(line, column)}: the comma in {cell!r} may mark decimals or thousands. "
                "Save the numbers with a decimal point and no thousands mark."
            )
        thousands = "." if self._decimal_mark == "," else ","
        if GROUPED[thousands].fullmatch(text) and not text.lstrip("+-").startswith("0"):
            text = text.replace(thousands, "")
        try:
            if np.isfinite(number := dtype(text.replace(",", "."))):
                return number
        except ValueError:
            pass
        fault = f"holds {cell[:40]!r}, which is not a number" if text else "is empty"
        raise InputError(f"{self._place(line, column)} {fault}. Put a plain number there or delete the row.")

    def _place(self, line: int, column: int) -> str:
        name = self.names[column] if self.names else ""
        return f"{self.path}, line {line}, column {repr(name) if name else column + 1}"
