"""A column of dates, as people save them. The order of day and month is never guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import pandas as pd
from dateutil import parser

from rankshift.errors import InputError, option
from rankshift.readers.tables import Table

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
YEARS = range(1900, 2100)
# The day counts as it is written, whatever the time and its zone.
_TIME = (
    r"(?i)(?:[T_]|,?\s+(?:at\s+)?)\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]\.?m\.?)?"
    r"\s*(?:z|[a-z]{2,4})?\s*(?:[+-]\d\d(?::?\d\d)?)?"
)
_YEAR_FIRST = re.compile(r"(\d{4})\s?[-/.:_年]\s?(\d\d?)(?:\s?[-/.:_月]\s?(\d\d?)[.日]?|月)?")
_PACKED = re.compile(r"(\d{4})(\d\d)(\d\d)(?:[T_ ]?\d{6}(?:\.\d+)?(?:Z|[+-]\d{4})?|\.0)?")
_MONTH_AND_YEAR = re.compile(r"(\d\d?)[-/.](\d{4})")
_THREE_NUMBERS = re.compile(r"(\d\d?)([-/. ])\s?(\d\d?)\2\s?(\d{4}|\d\d)\.?")
_SERIAL_DAY = re.compile(r"([3-6]\d{4})(?:[.,]\d+)?")  # a spreadsheet's, from 1982 to 2091
_UNIX_TIME = re.compile(r"([12]\d{9})(?:\d{3})?(?:\.\d+)?")
_MONTH_AND_NUMBER = re.compile(r"([^\W\d]+)\.?[-/ ](\d\d?)|(\d\d?)[-/ ]([^\W\d]+)")


@dataclass(frozen=True)
class _Day:
    value: date
    is_exact: bool = True  # False: only its month is known


def read_dates(
    table: Table, column: str, order: str | None, notes: list[str], needs_days: bool = False
) -> pd.Series:
    """Each row's day, or NaT for an empty cell. A month stands for its first day.

    `order` is a key of ORDERS, for dates such as 03/04/2025.
    """
    cells = table.text(column)
    texts = cells.str.replace(_TIME, " ", regex=True).str.strip()
    distinct = [text for text in texts.unique() if text]
    days = {text: _plain_day(text) for text in distinct if not _THREE_NUMBERS.fullmatch(text)}
    numeric = list(filter(None, map(_THREE_NUMBERS.fullmatch, distinct)))
    for mark in dict.fromkeys(match[2] for match in numeric):  # each may be another system's
        alike = [match for match in numeric if match[2] == mark]
        days |= _in_order(alike, order or _only_order(alike, table, texts, notes))

    def refuse(faulty: Iterable[str], cause: str, fix: str) -> None:
        if (rows := texts.isin(list(faulty)) & (cells != "")).any():
            found = f"column '{cells.name}' holds '{cells[rows].iloc[0][:60]}', {cause}"
            raise table.fault(rows.to_numpy(), found, fix)

    unread = ["", *(text for text, day in days.items() if day is None)]
    cause = "which is no whole date" + (f" with the {ORDERS[order]}" if order else "")
    refuse(unread, cause, "Write it as 2025-03-31.")
    read = {text: day for text, day in days.items() if day}
    months = (text for text, day in read.items() if needs_days and not day.is_exact)
    refuse(months, "which names no day", f"Add the days, or give {option('--every', 'month')}.")
    return pd.to_datetime(texts.map({text: day.value.isoformat() for text, day in read.items()}))


def _day(year: int, month: int, day: int | None) -> _Day | None:
    with suppress(ValueError):
        if year in YEARS:
            return _Day(date(year, month, 1 if day is None else day), day is not None)
    return None


def _plain_day(text: str) -> _Day | None:
    """Of a text that can be read in one way only."""
    if match := _YEAR_FIRST.fullmatch(text) or _PACKED.fullmatch(text):
        return _day(int(match[1]), int(match[2]), int(match[3]) if match[3] else None)
    if match := _MONTH_AND_YEAR.fullmatch(text):
        return _day(int(match[2]), int(match[1]), None)
    if match := _SERIAL_DAY.fullmatch(text):
        return _Day(date(1899, 12, 30) + timedelta(int(match[1])))
    if match := _UNIX_TIME.fullmatch(text):
        return _Day(date(1970, 1, 1) + timedelta(int(match[1]) // 86_400))
    # In Mar-25, the number may be a day or a year.
    has_words = re.search(r"[^\W\d_]{3}", text) and not _MONTH_AND_NUMBER.fullmatch(text)
    return _day_in_words(text) if has_words else None


def _day_in_words(text: str) -> _Day | None:
    """What the text leaves out shows as a difference between two defaults."""
    defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)
    with suppress(ValueError, OverflowError):
        first, second = (parser.parse(text, default=d, ignoretz=True) for d in defaults)
        if (first.year, first.month) == (second.year, second.month):
            return _day(first.year, first.month, first.day if first == second else None)
    return None


def _in_order(matches: Iterable[re.Match[str]], order: str) -> dict[str, _Day | None]:
    days = {}
    for match in matches:
        parts = dict(zip(order, map(int, match.group(1, 3, 4)), strict=True))
        year = parts["y"] + (0 if parts["y"] > 99 else 2000 if parts["y"] < 69 else 1900)
        days[match[0]] = _day(year, parts["m"], parts["d"])
    return days


def _only_order(
    matches: list[re.Match[str]], table: Table, texts: pd.Series, notes: list[str]
) -> str:
    """The one order in which all are dates. If there is none, that in which the most are."""
    readings = {order: _in_order(matches, order) for order in ORDERS}
    valid = {order: [day.value for day in readings[order].values() if day] for order in ORDERS}
    whole = [order for order in ORDERS if len(valid[order]) == len(matches)]
    if not whole:
        return max(("dmy", "mdy"), key=lambda order: len(valid[order]))
    spans = {order: max(valid[order]) - min(valid[order]) for order in whole}
    if "ymd" in whole and len(whole) > 1 and spans["ymd"] >= spans[whole[0]]:
        whole.remove("ymd")  # whose days, read as years, are further apart
    first, *others = whole
    if first == "dmy" and others == ["mdy"] and matches[0][2] == ".":
        notes.append(f"{table.path}: dates such as {matches[0][0]} were read with the day first")
        return first
    for other in others:
        for text, day in readings[first].items():
            if day and (rival := readings[other][text]) and day != rival:
                parts = "year and day" if other == "ymd" else "day and month"
                flags = (f"{option('--date-order', o)} for the {ORDERS[o]}" for o in (first, other))
                raise InputError(
                    f"{table.path}, row {texts.index[texts == text][0]}: {parts} can't be told "
                    f"apart in column '{texts.name}': {text} may be {day.value:%d %B %Y} or "
                    f"{rival.value:%d %B %Y}\n  Give {', or '.join(flags)}."
                )
    return first
