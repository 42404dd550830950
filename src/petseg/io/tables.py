"""CSV tables: read as spreadsheets save them, written so that a spreadsheet runs nothing."""

import csv
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path

from petseg.errors import InputError
from petseg.io.outputs import atomically

MAX_TABLE_MB = 100
_MAX_ROWS_ABOVE_HEADER = 50
_FORMULA = r"'*\s*[=+\-@]"
_NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_NO_NUMBER = {"", "nan", "na", "n/a", "null"}


@dataclass(frozen=True)
class Row:
    cells: dict[str, str]
    """Keyed by `column_key`."""
    place: str
    """The file and line, for messages."""
    decimal_mark: str

    def number(self, column: str) -> float:
        """The cell's value, or NaN if it is empty."""
        text = self.cells[column]
        if text.lower() in _NO_NUMBER:
            return math.nan
        doubtful = _MAYBE_THOUSANDS.fullmatch(text)
        if doubtful and doubtful[1] != self.decimal_mark:
            raise InputError(
                f"{self.place}: {column} is {text!r}, which may be a decimal or thousands. "
                "Write every number with a decimal point and no thousands separator."
            )
        if not _NUMBER.fullmatch(text) or math.isinf(value := float(text.replace(",", "."))):
            raise InputError(
                f"{self.place}: {column} is {text!r}. Write a plain number, with no unit "
                "and no thousands separator."
            )
        return value


def column_key(name: str) -> str:
    """What a column is looked up by: "FPV (ml)" gives "fpv_ml"."""
    return "_".join(re.findall(r"[^\W_]+", name.casefold()))


def read_table(path: Path, required: Collection[str], synonyms: Mapping[str, str] = {}) -> list[Row]:
    """The rows below the first one that names all `required` columns, whichever the separator."""
    text = _read_text(path)
    try:
        columns, records = _find_header(path, text, required, synonyms)
        named = [(f"{path}, line {line}", cells) for line, cells in records]
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV table ({error}). Check its quotes.") from None
    if repeated := [column for column, count in Counter(columns).items() if column and count > 1]:
        raise InputError(f"{path} has two columns for {repeated[0]}. Rename or remove one.")
    if not named:
        raise InputError(f"{path} has no rows below its header. Give a table with data in it.")
    decimal_mark = _decimal_mark(cell for _, cells in named for cell in cells)
    return [Row(_by_column(columns, cells, place), place, decimal_mark) for place, cells in named]


def write_table(path: Path, rows: Iterable[Mapping[str, object]], columns: Iterable[str] = ()) -> None:
    """Write `columns`, then any other keys as they first appear. None and NaN become empty cells."""
    rows = list(rows)
    header = list(dict.fromkeys([*columns, *(column for row in rows for column in row)]))
    with (
        atomically(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_inert, header))
        writer.writerows([_inert(row.get(column)) for column in header] for row in rows)


def _inert(value: object) -> str:
    """The value as a cell; an apostrophe keeps text such as "=1+1" from being a formula."""
    if value is None or value != value:
        return ""
    return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else str(value)


def _read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TABLE_MB * 1e6:
        raise InputError(f"{path} is larger than {MAX_TABLE_MB} MB. Check that it is the right table.")
    try:
        return unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds something, with its line number."""
    reader = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True)
    for record in reader:
        cells = [re.sub(f"^'(?={_FORMULA})", "", cell.strip()) for cell in record]
        if any(cells):
            yield reader.line_num, cells


def _find_header(
    path: Path, text: str, required: Collection[str], synonyms: Mapping[str, str]
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header's keys, and the records that follow it."""
    lacking = list(required)
    for separator in ",;\t":
        records = _records(text, separator)
        for _, cells in islice(records, _MAX_ROWS_ABOVE_HEADER):
            columns = [synonyms.get(key, key) for key in map(column_key, cells)]
            lacking = min(lacking, [column for column in required if column not in columns], key=len)
            if not lacking:
                return columns, records
    raise InputError(
        f"{path} has no column {', '.join(lacking)}. Give a CSV table whose header names "
        f"{', '.join(required)}."
    )


def _by_column(columns: list[str], cells: list[str], place: str) -> dict[str, str]:
    if any(cells[len(columns) :]):
        raise InputError(
            f"{place} has more cells than the header. Put quotes around any cell that holds the separator."
        )
    return {
        column: cell for column, cell in zip(columns, cells + [""] * len(columns), strict=False) if column
    }


def _decimal_mark(cells: Iterable[str]) -> str:
    """The mark that most of the table's unmistakable numbers use."""
    plain = "".join(
        cell for cell in cells if _NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell)
    )
    return max(".,", key=plain.count)
