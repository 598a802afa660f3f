"""The years of a map's content, read from a name or a title. What is unclear is refused, not guessed."""

import re
from datetime import date

from pipeline.errors import BadSettings
from pipeline.years import PRINTED, REVISED, SURVEYED, Years, completed, may_end_a_span, parse_year, parse_years

_EARLIEST = 1500  # Lower numbers in a name are sheet numbers far more often than years.
_LONGEST_SPAN = 50
_NUMBER = re.compile(r"(?<!\d)(?<!\b1:)\d{4}(?!\d|s\b|\s?(?:dpi|ppi|px)|x\d)(?<!\dx\d{4})")
_ROLES = {
    "other": r"sheet|blatt|blad|feuille|foglio|no|nr|id|img|dsc|page|canvas|scale|scanned|digiti[sz]ed",
    "revised": REVISED,
    "surveyed": SURVEYED,
    "printed": PRINTED,
}
_BOUND = re.compile(r"(?:\b(?:before|after|pre|post|vor|nach|voor|avant|apr[eè]s)|[<>])\W*$")
_SHORT_REVISION = re.compile(rf"(\d{{4}})(\W*(?:{REVISED})\W*)(\d\d)(?!\d)")
_SHORT_END = re.compile(r"[-–/](\d\d)(?!\d|[-–/]\d\d(?!\d))")  # As in 1893-95, and not in 1893-05-01.


def years_in(text: str) -> Years | None:
    """None if the text holds no year. Raises ValueError if it holds several whose roles are unclear."""
    text = _SHORT_REVISION.sub(_revision_in_full, text.lower().replace("_", " "))
    found: dict[str, set[int]] = {role: set() for role in ("plain", *_ROLES)}
    role, end, joined = "plain", 0, False
    for number in _NUMBER.finditer(text):
        before, end, year = text[end : number.start()], number.end(), int(number[0])
        if not _EARLIEST <= year <= date.today().year:
            role = "plain"
            continue
        if re.fullmatch(r"\s*([-–/]|to)\s*", before) and 0 < year - max(found[role], default=0) <= _LONGEST_SPAN:
            joined = True
        else:
            role = _role_after(before)
        if role != "other" and (bound := _BOUND.search(before)):
            raise ValueError(f"{bound[0]}{year} is a bound and not a year")
        short = role != "other" and _SHORT_END.match(text, end)
        if short and (int(short[1]) > max(year % 100, 12) or may_end_a_span(short[1], year)):
            raise ValueError(f"{year}{short[0]} may be a span or a year and a number")
        found[role].add(year)
    plain, content = found["plain"], found["revised"] | found["surveyed"]
    if (len(plain) > 1 + joined) or (plain and content and max(plain) > max(content)):
        raise ValueError(f"it could be {' or '.join(map(str, sorted(plain | content)))}")
    years = plain | content or set(sorted(found["printed"])[:1])
    return Years(min(years), max(years)) if years else None


def spelled_out(field: str) -> str:
    """A field that is known to hold a date, with a span like `1896/97` in full, so that `years_in` is sure of it."""
    try:
        first, last = parse_years(field)
    except ValueError:
        return field
    return f"{first}-{last}" if first < last else str(last)


def _revision_in_full(revision: re.Match[str]) -> str:
    base, words, digits = revision.groups()
    if not 0 < (year := completed(digits, int(base))) - int(base) <= _LONGEST_SPAN or year > date.today().year:
        raise ValueError(f"{revision[0]} may give a revision's year or its number")
    return f"{base} {words} {year}"


def _role_after(before: str) -> str:
    named = (role for role, words in _ROLES.items() if re.search(rf"\b({words})(\W+(in|year|date))?\W*$", before))
    return next(named, "plain")


def checked_year(year: int | str) -> int:
    try:
        return parse_year(str(year))
    except ValueError:
        raise BadSettings(f"{year} is not a possible year. Give one from 1000 to {date.today().year}.") from None


def checked_span(span: tuple[int, int] | None) -> range:
    first, last = span or (0, 9999)
    if not 0 <= first <= last <= 9999:
        raise BadSettings(f"--years {first} {last}: not a span of years. Give the earlier year first.")
    return range(first, last + 1)


def split_year(argument: str) -> tuple[int | None, str]:
    """The two parts of `1900=something`, or no year and the whole."""
    given = re.fullmatch(r"(\d{4})=(.+)", argument, re.DOTALL)
    return (checked_year(given[1]), given[2]) if given else (None, argument)
