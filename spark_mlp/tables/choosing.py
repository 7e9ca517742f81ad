"""Choosing a column's treatment from the sketch of its values."""

import re
from functools import cached_property

import numpy as np

from spark_mlp.errors import InputError
from spark_mlp.tables import cells
from spark_mlp.tables.cells import Conventions
from spark_mlp.tables.sketch import Sketch
from spark_mlp.tables.treatments import (
    PERIODS,
    Boolean,
    Category,
    Date,
    Number,
    Treatment,
    fingerprint,
)
from spark_mlp.tables.vocabulary import merged

_READABLE = 0.75  # the share of cells that must be numbers or dates for the column to be
_RANK_KNOTS, _PEAKS = 32, 9
_BLANKS = r"(?i)^([-–—.]+|none|nil|missing|unknown|[+-]?inf(inity)?|#[a-z/0]+[!?])$"
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key))$|[a-z]I[dD]$")
_COUNTER_NAME = re.compile(r"(?i)(^|[\W_])(no|nr|num|number|index|idx|row|unnamed|c0)\b")


class Profile:
    """What one column holds. `given` is what the reader knows about its file."""

    def __init__(self, column: str, sketch: Sketch, given: Conventions) -> None:
        text = cells.present(sketch.values)
        valid = cells.mask(text.is_valid())
        self.column, self.exact, self._given = column, sketch.exact, given
        self.text, self.rows = text.drop_null(), sketch.rows[valid]
        self.sightings, self.missing = sketch.sightings[valid], float(sketch.rows[~valid].sum())

    @cached_property
    def conventions(self) -> Conventions:
        return (
            self._given
            if all(self._given)
            else self._given.otherwise(cells.conventions_of(self.text))
        )

    @cached_property
    def unit(self) -> str:
        plain = not np.isnan(self._plain_numbers).any()
        return "" if plain else cells.unit_of(self.text)

    @cached_property
    def _plain_numbers(self) -> np.ndarray:
        return cells.numbers(self.text, self.conventions.decimal)

    @cached_property
    def numbers(self) -> np.ndarray:
        if not self.unit:
            return self._plain_numbers
        return cells.numbers(self.text, self.conventions.decimal, self.unit)

    @cached_property
    def days(self) -> np.ndarray:
        return cells.days(self.text, self.conventions.date_order)

    @cached_property
    def counts(self) -> dict[str, float]:
        """Sightings of each category, the commonest first."""
        return merged(self.text.to_pylist(), self.sightings.tolist())

    def share(self, which: np.ndarray) -> float:
        return float(self.rows[which].sum() / self.rows.sum())

    def mostly(self, values: np.ndarray) -> bool:
        """Whether the column is of the type that gave `values`, but for stray cells."""
        readable = ~np.isnan(values)
        if readable.all() or not readable.any():
            return bool(readable.all())
        stray = ~readable & ~cells.matches(self.text, _BLANKS)
        few_levels = readable.sum() <= 10 and (self.sightings[stray] > 2).any()  # as in 1, 2, 3+
        return not few_levels and self.share(readable) >= _READABLE * self.share(readable | stray)


def infer(profile: Profile) -> tuple[str, str]:
    """The kind of treatment that suits, with the reason if the column is set aside."""
    if not len(profile.text):
        return "ignore", "empty"
    if len(profile.text) <= 12:
        if len(profile.counts) == 1:
            return ("category", "") if profile.missing else ("ignore", "constant")
        truths = cells.booleans(profile.text)
        if not np.isnan(truths).any() and np.ptp(truths) and np.isnan(profile.numbers).any():
            return "boolean", ""
    rows = profile.rows.sum()
    once = profile.share(profile.sightings == 1)
    named_id = bool(_ID_NAME.search(profile.column))
    if named_id and rows >= 10 and len(profile.text) > profile.sightings.sum() / 2:
        return "ignore", "an id"
    is_code = profile.share(cells.matches(profile.text, r"^0\d{3,}$")) > 0.02
    if profile.mostly(profile.numbers) and not is_code:
        if once == 1 and rows >= 20 and _counts_rows(profile):
            return "ignore", "an id"
        return ("category", "") if named_id else ("number", "")
    if profile.mostly(profile.days):
        return "date", ""
    wordy = profile.share(cells.matches(profile.text, r"\S+(\s+\S+){3}")) > 0.5
    if wordy and len(profile.text) >= 8 and (profile.sightings == 1).mean() > 0.3:
        return "ignore", "free text"
    if once > 0.8 and rows >= 10:
        spaced = profile.share(cells.matches(profile.text, r"\s")) > 0.5
        return "ignore", "free text" if spaced else "an id"
    return "category", ""


def _counts_rows(profile: Profile) -> bool:
    """Whether distinct numbers are whole, and either named like a counter or nearly consecutive."""
    values, rows = profile.numbers, profile.rows.sum()
    consecutive = rows >= 50 and np.ptp(values) < 1.5 * rows
    return bool((values % 1 == 0).all() and (consecutive or _COUNTER_NAME.search(profile.column)))


def treat(profile: Profile, kind: str, max_categories: int, bins: int | None) -> Treatment:
    """Without `bins`, a number's position is given by its rank."""
    if kind == "category":
        return _category(profile, max_categories)
    if kind == "boolean":
        values = cells.booleans(profile.text)
    else:
        values = profile.days if kind == "date" else profile.numbers
        _refuse_ambiguous(profile, kind, values)
    readable = ~np.isnan(values)
    if not readable.any():
        return Treatment(profile.column, f"no readable {kind}s")
    unreadable = profile.rows[~readable].sum()
    missing = profile.missing + unreadable
    values, places = np.unique(values[readable], return_inverse=True)
    rows = np.bincount(places, profile.rows[readable])
    median = float(values[np.searchsorted(np.cumsum(rows), rows.sum() / 2)])
    low, high = float(values[0]), float(values[-1])
    if not np.isfinite(4 * max(-low, high)):
        raise InputError(f"Column {profile.column!r} holds {max(-low, high):g}; repair or drop it.")
    knots = _knots(rows, _RANK_KNOTS if bins is None else bins)
    ranks = ((np.cumsum(rows) - rows / 2) / rows.sum())[knots].tolist() if bins is None else []
    peaks = _PEAKS if bins is None and len(values) > 20 else 0
    gaps = _gaps(profile, unreadable)
    fitted = (
        median,
        values[knots].tolist(),
        ranks,
        peaks,
        bool(missing),
        list(profile.conventions),
    )
    if kind == "boolean":
        return Boolean(profile.column, f"{rows @ values / rows.sum():.0%} true{gaps}", *fitted)
    if kind == "date":
        first, last = (np.datetime64(int(day // 1), "D") for day in (low, high))
        cycles = [
            cycle
            for cycle, period in PERIODS.items()
            if high - low >= period and np.ptp(values % period) > 1e-6
        ]
        return Date(profile.column, f"{first} to {last}{gaps}", *fitted, cycles=cycles)
    note = f"{low:g} to {high:g} {profile.unit}".strip() + gaps
    return Number(profile.column, note, *fitted, profile.unit)


def _knots(rows: np.ndarray, bins: int) -> list[int]:
    """Which of the sorted values bound bins of equal size. No value fills more than one bin."""
    last, capped = len(rows) - 1, rows
    if last <= bins:
        return [*range(last), last] if last else [0, 0]
    for _ in range(20):
        capped = np.minimum(rows, capped.sum() / bins)
    inner = np.searchsorted(np.cumsum(capped), np.arange(1, bins) / bins * capped.sum())
    return sorted({0, *inner.tolist(), last})


def _gaps(profile: Profile, unreadable: float = 0) -> str:
    counts = {"missing": profile.missing, "unreadable": unreadable}
    about = "" if profile.exact else "about "
    return "".join(f", {about}{count:,.0f} {what}" for what, count in counts.items() if count)


def _refuse_ambiguous(profile: Profile, kind: str, values: np.ndarray) -> None:
    if kind == "date" and not profile.conventions.date_order:
        differs = np.abs(values - cells.days(profile.text, "dmy")) > 0
        problem = "either day or month first. Pass --date-order dmy or --date-order mdy"
    elif kind == "number" and not profile.conventions.decimal:
        differs = ~np.isnan(values) & cells.matches(profile.text, ",")
        problem = "either a decimal or thousands. Pass --decimal , or --decimal ."
    else:
        return
    if differs.any():
        example = profile.text[int(differs.argmax())].as_py()
        raise InputError(
            f"Column {profile.column!r} holds {example!r}, which may be {problem} to say."
        )


def _category(profile: Profile, max_categories: int) -> Treatment:
    counts = profile.counts
    least = 2 if len(counts) > 10 else 1
    names = [name for name, count in counts.items() if count >= least][:max_categories]
    rare = sorted({fingerprint(name) for name in counts.keys() - set(names)})
    note = f"{len(names):,} value{'s' * (len(names) != 1)}"
    if rare:
        note += f" and {'' if profile.exact else 'over '}{len(rare):,} rare"
    note += _gaps(profile)
    return Category(profile.column, note, names, rare, bool(profile.missing), profile.exact)
