"""A year, a date or a span of years, as people write one in a cell. What is unclear is refused, not guessed."""

import re
import unicodedata
from datetime import date
from typing import NamedTuple

_EARLIEST = 1000
# The words that say what happened to a map in the year that follows them.
REVISED = r"(?:photo)?\W?revis(?:ed|ion)|rev|pr|nachgeführt|nachtrag|nachträge|révisée?"
SURVEYED = r"survey(?:ed)?"
PRINTED = r"publi(?:shed|cation)|pub|(?:re)?print(?:ed)?|repr|imprint"

_ABOUT = r"\b(?:c|ca|circa|about|approx|around|um|vers)\.?\s*(?=\d)|[~?\[\]]"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t?ember|ober)?\.?"
_DAY, _WORD, _YEAR = r"[0-3]?\d(?:st|nd|rd|th|er)?", r"[^\W\d_]+\.?", r"(\d{4})"
_WEEKDAY = r"(?:[^\W\d_]+\.?, |(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* )?"
_TIME = r"(?:[t ,]+\d\d?:\d\d[\d:.]*\s*(?:[ap]m|z|utc|[-+][\d:]+)?)?"
_DATES = (
    rf"{_YEAR}(?:[.,]0+)?",
    rf"{_YEAR}(?:[-/.] ?[01]?\d[-/.] ?{_DAY}\.?|[01]\d[0-3]\d|[- ]{_MONTH}(?:[- ]{_DAY})?)",
    rf"{_YEAR}年(?:\d\d?月(?:\d\d?日)?)?",
    rf"(?:{_DAY}[-/.] ?){{1,2}}{_YEAR}",
    rf"{_WEEKDAY}{_DAY}[-/. ]+(?:de )?{_WORD}[-/, ]+(?:de )?{_YEAR}",
    rf"{_WEEKDAY}{_MONTH}[-/ ](?:{_DAY},? )?{_YEAR}",
)
_DATE = re.compile(rf"(?:{'|'.join(_DATES)}){_TIME}")
_UNTIL = r"-+|/|to|bis|à"
_LONGEST_SHORT_SPAN = 20  # Beyond it, 1950-06 is no longer suspected of meaning 1950 to 2006.


class Years(NamedTuple):
    first: int
    last: int


def parse_year(text: str) -> int:
    """One year, alone or in a date."""
    first, last = parse_years(text)
    if first < last:
        raise ValueError(f"{text!r} is a span of years. Give one year.")
    return last


def parse_years(text: str) -> Years:
    """The years of a map's content. Of a date only the year counts, so the order of day and month does not matter."""
    plain = re.sub("[‐-―−]", "-", unicodedata.normalize("NFKC", text).lower())
    plain = " ".join(re.sub(_ABOUT, "", plain).split()).lstrip("'")
    plain = re.sub(r"^(\d)[,.'’ ](\d{3})(?:[.,]0+)?$", r"\1\2", plain)
    if dated := _DATE.fullmatch(plain):
        years = [int(next(filter(None, dated.groups())))]
    elif monthly := re.fullmatch(r"(\d{4})[-/](0[1-9]|1[0-2])", plain):
        years = _month_or_span(int(monthly[1]), monthly[2], text)
    else:
        years = _listed(plain)
    if not years or not _EARLIEST <= min(years) <= max(years) <= date.today().year:
        raise ValueError(
            f"{text!r} is not a possible year. Give one from {_EARLIEST} to {date.today().year}, "
            "a date, or a span like 1904-1906."
        )
    return Years(min(years), max(years))


def completed(digits: str, after: int) -> int:
    """The first year from `after` on that ends in these digits."""
    return after + (int(digits) - after) % 10 ** len(digits)


def may_end_a_span(digits: str, first: int) -> bool:
    """Whether two digits that could be a month could also be the end of a span."""
    return first < completed(digits, first) <= min(first + _LONGEST_SHORT_SPAN, date.today().year)


def _month_or_span(year: int, digits: str, text: str) -> list[int]:
    if not may_end_a_span(digits, year):
        return [year]
    if (last := completed(digits, year)) > year + 1:
        raise ValueError(f"{text!r} may be a month or a span. Write {year}, or {year}-{last}.")
    return [year, last]


def _listed(plain: str) -> list[int]:
    """The years in a text like `1947 (rev. 56)`. Empty if it has a word that we do not know, which may be `before`."""
    *parts, rest = re.split(r"(\d+)", re.sub(r"[():;]|\.(?!\d)|(?<!\d)\.", " ", plain))
    content: list[int] = []
    printed: list[int] = []
    current, previous = content, 0
    for before, digits in zip(parts[::2], parts[1::2], strict=True):
        words = before.strip(" ,")
        joining = rf"(?:{_UNTIL}|and|&)?" if len(content) > 1 else _UNTIL  # Revisions may be listed.
        if re.fullmatch(rf"(?:{PRINTED})(?: in)?", words):
            current = printed
        elif re.fullmatch(rf"(?:{REVISED}|{SURVEYED})(?: in)?", words):
            current = content
        elif not (re.fullmatch(joining, words) if previous else words == ""):
            return []
        year = completed(digits, previous) if len(digits) < 4 else int(digits)
        # "1850-47" is no span to 1947, and "rev. 2" gives no year.
        wraps = len(digits) < 4 and year // 100 > previous // 100 and year - previous > 50
        if year < previous or wraps or (len(digits) == 1 and not re.fullmatch(_UNTIL, words)):
            return []
        current.append(previous := year)
    return [] if rest.strip() else content or printed[:1]
