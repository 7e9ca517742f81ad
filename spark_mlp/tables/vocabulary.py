"""Matching the spellings of a category or a label to one name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa

_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,30})(\.\d{1,30}([eE][+-]?\d\d?)?|,\d\d?)?", re.ASCII)


def key(spelling: str) -> str:
    """Equal for spellings that differ in spacing, accent form, case, a full stop or a `.0`.

    Codes of one or two letters keep their case, because `a` and `A` are often different things.
    """
    text = " ".join(unicodedata.normalize("NFKC", spelling).split())
    text = text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text
    if _NUMBER.fullmatch(text):
        return (
            format(Decimal(text.replace(",", ".")).normalize() + 0, "f") if len(text) < 27 else text
        )
    folded = text.casefold()
    return text if len(text) <= 2 and folded not in ("no", "ok") else folded


def loose_key(spelling: str) -> str:
    """A second chance for an unknown spelling: spreadsheets turn `007` into `7`."""
    return key(spelling).casefold().lstrip("0")


def merged(spellings: Iterable[str], counts: Iterable[float]) -> dict[str, float]:
    """Counts under each key's commonest spelling, the largest first."""
    names: dict[str, str] = {}
    totals: dict[str, float] = {}
    for count, spelling in sorted(zip(counts, spellings), key=lambda pair: (-pair[0], pair[1])):
        name = names.setdefault(key(spelling), spelling)
        totals[name] = totals.get(name, 0) + count
    return dict(sorted(totals.items(), key=lambda item: (-item[1], key(item[0]))))


class Vocabulary:
    """Names in a fixed order."""

    UNKNOWN, MISSING = -1, -2

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    @cached_property
    def _places(self) -> dict[str, int]:
        return {key(name): place for place, name in enumerate(self._names)}

    @cached_property
    def _loose_places(self) -> dict[str, int]:
        keys = [loose_key(name) for name in self._names]
        uses = Counter(keys)
        return {loose: place for place, loose in enumerate(keys) if uses[loose] == 1}

    def place(self, spelling: str | None) -> int:
        if spelling is None:
            return self.MISSING
        place = self._places.get(key(spelling), self.UNKNOWN)
        if place == self.UNKNOWN:
            return self._loose_places.get(loose_key(spelling), self.UNKNOWN)
        return place

    def places(self, text: pa.Array) -> np.ndarray:
        distinct = text.dictionary_encode(null_encoding="encode")
        found = np.array([self.place(value) for value in distinct.dictionary.to_pylist()], int)
        return found[distinct.indices.to_numpy()]
