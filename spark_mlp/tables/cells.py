"""What a cell of text means: nothing, a number, a truth value or a moment.

Functions take an Arrow array of strings that `present` has cleaned, and give float64 values with
NaN for a cell that is missing or cannot be read.
"""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MARKERS = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"]
_TRUE, _FALSE = ["true", "t", "yes", "y", "1", "1.0"], ["false", "f", "no", "n", "0", "0.0"]

_EXPONENT = r"([eE][+-]?\d+)?$"
_WITH_POINT = r"^[+-]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)" + _EXPONENT
_WITH_COMMA = r"^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?|,\d+)" + _EXPONENT
_REWRITES = [
    ("\u2212", "-"),
    (r" ?\p{Sc} ?", ""),
    (r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2"),
    (r"^([+-]?\d{1,3})[ '’](\d{3})[ '’]?(\d{3})?[ '’]?(\d{3})?([.,]\d+)?$", r"\1\2\3\4\5"),
]

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"($|[T ,]+\d{1,2}:\d\d)"
_YEAR_LAST = r"^(\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d)" + _TIME
_OTHER_DATES = (
    rf"(?i)^(\d{{4}}[/.-]\d\d?[/.-]\d\d?|([a-z]{{3,9}},? )?"
    rf"(\d\d?\.?[ -]{_MONTH}[ -](\d\d)?\d\d|{_MONTH} \d\d?,? \d{{4}})){_TIME}"
)


class Conventions(NamedTuple):
    """How to read `1,234` and `01/02/2024`. An empty field is not known."""

    decimal: str = ""
    """"." or ","."""
    date_order: str = ""
    """"dmy" or "mdy"."""

    def otherwise(self, other: "Conventions") -> "Conventions":
        return Conventions(self.decimal or other.decimal, self.date_order or other.date_order)


def mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(text, pattern))


def _only(text: pa.Array, kept: np.ndarray) -> pa.Array:
    return text if kept.all() else pc.if_else(pa.array(kept), text, pa.scalar(None, text.type))


def present(text: pa.Array) -> pa.Array:
    """The cells without their padding, and null for every spelling of a missing value."""
    trimmed = pc.utf8_trim_whitespace(text)
    return _only(trimmed, ~mask(pc.is_in(pc.ascii_lower(trimmed), pa.array(_MARKERS))))


def booleans(text: pa.Array) -> np.ndarray:
    places = pc.index_in(pc.ascii_lower(text), pa.array(_FALSE + _TRUE))
    return np.floor(places.to_numpy(zero_copy_only=False) / len(_FALSE))


def _bare(text: pa.Array, unit: str = "") -> pa.Array:
    """Digits and marks alone, with any sign in front."""
    text = pc.utf8_normalize(text, "NFKD")
    for pattern, replacement in ([(f" ?{re.escape(unit)}$", "")] if unit else []) + _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _floats(text: pa.Array) -> np.ndarray:
    values = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def numbers(text: pa.Array, decimal: str = "", unit: str = "") -> np.ndarray:
    """`decimal` matters only to a cell that can be read both ways."""
    if decimal != ",":
        try:
            _floats(text[:8])  # Arrow is slow to fail on a long array
            return _floats(text)
        except pa.ArrowInvalid:
            pass
    distinct = text.dictionary_encode(null_encoding="encode")
    bare = _bare(distinct.dictionary, unit)
    point, comma = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
    as_comma = pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", ".")
    uses_comma = pa.array(comma & (~point | (decimal == ",")))
    plain = pc.if_else(uses_comma, as_comma, pc.replace_substring(bare, ",", ""))
    return _floats(_only(plain, point | comma))[distinct.indices.to_numpy()]


def unit_of(text: pa.Array) -> str:
    """The one word or sign that follows the numbers, as in `12 kg` or `5%`."""
    found = pc.extract_regex(
        pc.utf8_normalize(text, "NFKD"), r"\d ?(?P<unit>[\pL%°][\pL/]{0,5}\d?)$"
    )
    units = found.drop_null().field("unit").unique()
    return units[0].as_py() if len(units) == 1 else ""


def _moments(text: pa.Array, day_first: bool) -> np.ndarray:
    """Try the first cell's format on all, since parsing cells one by one is far slower."""
    import pandas as pd  # slow to import, and only dates need it
    from pandas.tseries.api import guess_datetime_format

    cells, days = text.to_pandas(), np.full(len(text), np.nan)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for attempt in ("ISO8601", "guess", "mixed"):
            if (rest := cells[np.isnan(days)].dropna()).empty:
                break
            form = guess_datetime_format(rest.iloc[0], day_first) if attempt == "guess" else attempt
            if attempt == "guess" and not _follows(form, day_first, rest.iloc[0]):
                continue
            parsed = pd.to_datetime(
                rest, format=form, dayfirst=day_first, utc=True, errors="coerce"
            )
            elapsed = parsed.dt.tz_localize(None).to_numpy("datetime64[s]") - np.datetime64(0, "s")
            days[rest.index] = elapsed / np.timedelta64(1, "D")
    return days


def _follows(form: str | None, day_first: bool, example: str) -> bool:
    """Whether a guessed format may be used for other cells: `13/01` must not decide `02/01`."""
    return form is not None and (
        not re.match(_YEAR_LAST, example) or form.startswith("%d") == day_first
    )


def days(text: pa.Array, date_order: str = "") -> np.ndarray:
    """Days since 1970, in UTC. `date_order` matters only to a cell that can be read both ways."""
    distinct = text.dictionary_encode(null_encoding="encode")
    values = np.full(len(cells := distinct.dictionary), np.nan)
    zoned = matches(cells, r":\d\d(\.\d+)? ?[Z+-]")
    for pattern, day_first in ((_YEAR_LAST, date_order == "dmy"), (_OTHER_DATES, False)):
        shaped = matches(cells, pattern)
        for group in (shaped & zoned, shaped & ~zoned):  # pandas 2 lends an offset to the next cell
            if group.any():
                values[group] = _moments(cells.filter(pa.array(group)), day_first)
    return values[distinct.indices.to_numpy()]


def _majority(first: str, for_first: np.ndarray, second: str, for_second: np.ndarray) -> str:
    lead = int((for_first & ~for_second).sum()) - int((for_second & ~for_first).sum())
    return first if lead > 0 else second if lead < 0 else ""


def conventions_of(text: pa.Array) -> Conventions:
    """What the cells that can be read only one way say about the others."""
    text = text.drop_null().unique()
    marked = text.filter(pa.array(matches(text, r"^[^/]*[.,]\d")))
    bare = _bare(marked, unit_of(marked))
    dates = text.filter(pa.array(matches(text, _YEAR_LAST)))
    above_12 = r"(1[3-9]|[23]\d)\D"
    return Conventions(
        _majority(".", matches(bare, _WITH_POINT), ",", matches(bare, _WITH_COMMA)),
        _majority(
            "dmy", matches(dates, f"^{above_12}"), "mdy", matches(dates, rf"^\d+\D{above_12}")
        ),
    )


def look_like_dates(text: pa.Array) -> np.ndarray:
    return matches(text, _YEAR_LAST) | matches(text, _OTHER_DATES)
