"""What a job shows: results on standard output, progress and warnings on standard error."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_SECONDS_BETWEEN_LINES = 10
MOST_ROWS = 60


def printable(text: str) -> str:
    """A name with a control character in it must not steer the terminal."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def table(rows: Sequence[Sequence[str]], lead: bool = True) -> None:
    """The first row is the heading."""
    shown = [[printable(cell) for cell in row] for row in rows[: MOST_ROWS + 1]]
    widths = [min(max(map(len, column)), 40) for column in zip(*shown)]
    if lead:
        say()
    for row in shown:
        say("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())
    if len(rows) > len(shown):
        say(f"  and {len(rows) - len(shown):,} more, which --metrics and --report list")
    say()


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def show_metrics(metrics: dict[str, Any]) -> None:
    names = {"accuracy": "accuracy", "logLoss": "log loss", "auc": "AUC"}
    rows = [["", "model", f"baseline (always {metrics['baseline']['label']})"]]
    rows += [
        [n, figure(metrics[key]), figure(metrics["baseline"][key])] for key, n in names.items()
    ]
    table(rows)
    classes = [[c["label"], f"{c['rows']:,}", figure(c["recall"])] for c in metrics["classes"]]
    table([["class", "rows", "recall"], *classes], lead=False)


class _Handler(logging.Handler):
    """A bar on a terminal, and a line now and then elsewhere."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Any = None
        self._last_line = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        progress = getattr(record, "progress", None)
        if progress and sys.stderr.isatty():
            self._advance(*progress)
        elif record.levelno >= logging.INFO or (
            progress and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
        ):
            self.end_bar()
            lead = "Warning: " if record.levelno >= logging.WARNING else ""
            print(printable(lead + record.getMessage()), file=sys.stderr, flush=True)
            self._last_line = time.monotonic()

    def _advance(self, iteration: int, total: int) -> None:
        from tqdm import tqdm

        if self._bar is None or iteration < self._bar.n:
            self.end_bar()
            self._bar = tqdm(total=total, desc="Training", leave=False)
        self._bar.update(iteration - self._bar.n)
        if iteration >= total:
            self.end_bar()

    def end_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


@contextmanager
def showing_logs() -> Iterator[None]:
    ours, handler = logging.getLogger("spark_mlp"), _Handler()
    level, propagates = ours.level, ours.propagate
    ours.addHandler(handler)
    ours.setLevel(logging.DEBUG)
    ours.propagate = False
    try:
        yield
    finally:
        handler.end_bar()
        ours.removeHandler(handler)
        ours.setLevel(level)
        ours.propagate = propagates
