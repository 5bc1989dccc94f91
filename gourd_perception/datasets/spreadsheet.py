"""CSV files as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from gourd_perception.errors import GourdError

UNITS_M = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
MOST_TITLE_LINES = 100
Row = dict[str, str]


def read_rows(path: Path, *words: str) -> Iterator[tuple[int, Row]]:
    """Each row's line number and cells. The header is the first line with a column for each of `words`.

    Titles are in lower case, with underscores for all else: "Length (mm)" is length_mm.
    """
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines(keepends=True)
    try:
        yield from _rows(path, lines, words)
    except csv.Error as error:
        raise GourdError(f"cannot parse {path}: {error}; save it as CSV UTF-8") from error


def _rows(path: Path, lines: list[str], words: tuple[str, ...]) -> Iterator[tuple[int, Row]]:
    for start, line in enumerate(lines[:MOST_TITLE_LINES]):
        rows = csv.reader(lines[start:], delimiter=max(";\t,", key=line.count), skipinitialspace=True)
        header = list(map(_title, next(rows, [])))
        found = {next((title for title in header if word in title.split("_")), "") for word in words}
        if len(found - {""}) == len(words):
            break
    else:
        raise GourdError(f"{path}:1: expected the columns {', '.join(words)}, in a file saved as CSV UTF-8")
    for row in rows:
        cells = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
        if any(cells[len(header) :]):
            raise GourdError(f"{path}:{start + rows.line_num}: more cells than columns; quote decimal commas")
        if set(map(_title, cells)) <= {"", *UNITS_M}:  # blank, or the header's second line
            header = [_title(f"{title} {unit}") for title, unit in zip(header, cells, strict=False)]
        else:
            yield start + rows.line_num, dict(zip(header, cells, strict=False))


def _title(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", text.lower()))


def cell(row: Row, word: str) -> tuple[str, str]:
    """The title and the text of the one column that has this word."""
    found = [item for item in row.items() if word in item[0].split("_")]
    exact = [item for item in found if item[0].removeprefix(word).strip("_") in ("", *UNITS_M)]
    if len(exact or found) > 1:
        raise ValueError(f"the {word} could be any of the columns {', '.join(dict(found))}")
    return (exact or found)[0]


def whole_number(row: Row, word: str) -> int:
    if not (number := number_in(cell(row, word)[1].lstrip("#"))).is_integer():
        raise ValueError(f"{word} {number:g} is no whole number")
    return int(number)


def number_in(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"'{text}' is not a number") from None
