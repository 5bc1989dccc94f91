"""Tape and caliper readings in a CSV."""

import re
from pathlib import Path
from unicodedata import normalize

from gourd_perception.datasets.spreadsheet import UNITS_M, Row, cell, number_in, read_rows, whole_number
from gourd_perception.errors import GourdError

NO_READING = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "null")
_QUANTITY = re.compile(rf"^(.*?)\s*({'|'.join(UNITS_M)}|)$", re.IGNORECASE | re.DOTALL)


def _metres(title: str, text: str) -> float | None:
    """A unit in the cell goes before one in the column's title."""
    if text.lower() in NO_READING:
        return None
    number, unit = _QUANTITY.findall(normalize("NFKC", text))[0]
    unit = unit.lower() or next((word for word in reversed(title.split("_")) if word in UNITS_M), "")
    if not unit:
        raise ValueError(f"the column '{title}' names no unit; call it {title}_mm, for example")
    return number_in(number) * UNITS_M[unit]


def size_in(row: Row) -> tuple[float, float] | None:
    """Length and diameter in metres. None if either is blank."""
    length_m, diameter_m = (_metres(*cell(row, word)) for word in ("length", "diameter"))
    if length_m is None or diameter_m is None:
        return None
    if not (0.001 <= diameter_m <= length_m <= 2 and length_m < 40 * diameter_m):
        raise ValueError(f"{1000 * length_m:g} x {1000 * diameter_m:g} is no fruit's size in mm")
    return length_m, diameter_m


def read_readings(path: Path) -> dict[int, tuple[float, float]]:
    """Length and diameter in metres, by the number that the grading page gives each fruit."""
    readings = {}
    for line, row in read_rows(path, "fruit", "length", "diameter"):
        try:
            if size := size_in(row):
                if (fruit := whole_number(row, "fruit")) in readings:
                    raise ValueError(f"fruit {fruit} is listed twice")
                readings[fruit] = size
        except ValueError as error:
            raise GourdError(f"{path}:{line}: {error}") from error
    if not readings:
        raise GourdError(f"{path} holds no readings")
    return readings
