"""A column of dates as people spell them."""

import re
from collections.abc import Iterable
from datetime import date, timedelta

import pandas as pd

from shared_ops.errors import UserError

ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_TIME = re.compile(
    r"(t|,?\s+)\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*(z|utc|gmt)?([+-][\d:]+)?$"
)
_NOISE = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:t?\d{6}(?:\.\d+)?z?|\.0)?")
_SERIAL = re.compile(r"([2-6]\d{4})(?:[.,]\d+)?")  # a spreadsheet's day count, 1954 to 2091
_SERIAL_ORIGIN = date(1899, 12, 30)


def parse_dates(
    values: Iterable[str],
    *,
    order: str | None = None,
    where: str = "dates",
    cure: str = "Write the dates as YYYY-MM-DD.",
) -> list[date | None]:
    """Read a whole column; an empty cell gives None, and a time of day is dropped.

    Day and month come in one order throughout: `order` (dmy, mdy or ymd), or else the only one
    that fits every cell. Dates that start with a four-digit year or name their month need none.
    Messages start with `where`, number the rows by a Series' index, and end with `cure`.
    """
    if order is not None and order.lower() not in ORDERS:
        raise UserError(f"The date order {order!r} is not one of: {', '.join(ORDERS)}.")
    cells = list(values.items() if isinstance(values, pd.Series) else enumerate(values, start=1))
    readings: dict[str, dict[str, date]] = {}
    orders = [order.lower()] if order else list(ORDERS)
    for row, text in cells:
        if text in readings or not text.strip():
            continue
        readings[text] = _readings(text)
        fitting = [each for each in orders if each in readings[text]]
        if not readings[text]:
            raise UserError(f"{where}, row {row}: {text!r} is not a date. {cure}")
        if not fitting:
            source = "that was given" if order else "of the rows above it"
            raise UserError(
                f"{where}, row {row}: {text!r} does not fit the order {source} "
                f"({' or '.join(orders)}). {cure}"
            )
        orders = fitting
    for row, text in cells:
        meanings = {readings[text][each]: each for each in orders if text in readings}
        if len(meanings) > 1:
            either = " or ".join(f"{day} ({each})" for day, each in meanings.items())
            raise UserError(
                f"{where}, row {row}: day and month cannot be told apart; "
                f"{text!r} may be {either}. {cure}"
            )
    days = {text: reading[orders[0]] for text, reading in readings.items()}
    if _half_converted(days):
        raise UserError(
            f"{where}: a spreadsheet seems to have swapped day and month, since only the days up "
            f"to the 12th have become YYYY-MM-DD. Check them against their source. {cure}"
        )
    return [days.get(text) for _, text in cells]


def is_date(text: str) -> bool:
    return bool(_readings(text))


def _half_converted(days: dict[str, date]) -> bool:
    """A spreadsheet set to the other order converts the dates it can, and leaves the rest."""
    converted = [day.day for text, day in days.items() if text.startswith(day.isoformat())]
    typed = [day.day for text, day in days.items() if re.match(r"\d\d?[./-]\d", text)]
    return min(len(converted), len(typed)) >= 2 and max(converted) <= 12 < min(typed)


def _readings(text: str) -> dict[str, date]:
    """Order -> the date that `text` means in a column of that order."""
    text = _NOISE.sub("", _TIME.sub("", text.strip().lower())).strip(" ,")
    if serial := _SERIAL.fullmatch(text):
        return dict.fromkeys(ORDERS, _SERIAL_ORIGIN + timedelta(days=int(serial[1])))
    compact = _COMPACT.fullmatch(text)
    parts = list(compact.groups()) if compact else re.findall(r"[0-9]+|[^\W0-9]+", text)
    if len(parts) != 3:
        return {}
    if len(parts[0]) == 4 and parts[0].isdecimal():
        fixed = "ymd"
    elif not parts[0].isdecimal():
        fixed = "mdy"
    elif not parts[1].isdecimal():
        fixed = "dmy"
    else:
        fixed = ""
    days = {each: _date(dict(zip(fixed or each, parts, strict=True))) for each in ORDERS}
    return {each: day for each, day in days.items() if day}


def _date(parts: dict[str, str]) -> date | None:
    year, month, day = parts["y"], parts["m"], parts["d"]
    for number, name in enumerate(_MONTHS, start=1):
        if len(month) >= 3 and name.startswith(month):
            month = str(number)
    if len(year) == 2:
        year = ("20" if year < "69" else "19") + year  # as POSIX does
    if not re.fullmatch(r"(19|20)\d\d", year) or len(day) > 2 or len(month) > 2:
        return None
    try:
        return date(int(year), int(month), int(day))
    except ValueError:
        return None
