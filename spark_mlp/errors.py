"""The exceptions that carry a message meant for the user."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Data, a param or a file is not usable. The message names it and gives the fix."""


class TrainingError(RuntimeError):
    """A fit could not finish: it diverged, or the cluster stopped answering."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, or lists the first few."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if near := difflib.get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[near[0]]!r}?"
    shown = ", ".join(map(repr, list(by_folded.values())[:12]))
    return f"Choose from {shown}{', …' if len(by_folded) > 12 else ''}."
