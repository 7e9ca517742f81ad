"""The layout of delimited text, from the first lines of a file."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from spark_mlp.errors import InputError
from spark_mlp.tables import cells
from spark_mlp.tables.cells import Conventions
from spark_mlp.tables.options import ReadOptions

_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum):?")
_SAMPLED_CELLS = 100_000


def _sniff(lines: list[str], options: ReadOptions) -> tuple[str, str, str]:
    """The delimiter, the quote and the character that escapes a quote."""
    import clevercsv  # executors load this package, and do not have it

    ends = np.cumsum([len(line) for line in lines[:100]])
    sample = "\n".join(lines[: max(5, int((ends < 8192).sum()))]) + "\n"
    dialect = clevercsv.Sniffer().sniff(
        sample.replace("\0", ""), list(options.delimiter or _DELIMITERS)
    )
    delimiter = options.delimiter or (dialect.delimiter if dialect else "") or ","
    single = dialect and dialect.quotechar == "'" and not any('"' in line for line in lines)
    quote = options.quote or ("'" if single else '"')
    escaped = dialect and dialect.escapechar == "\\" and f"\\{quote}" in sample
    return delimiter, quote, options.escape or ("\\" if escaped else quote)


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


@dataclass
class _Row:
    line: int
    """Where it starts, from 0."""
    height: int
    cells: list[str]


class Layout:
    """`lines` are the head of the file at `path`, or `whole` if that is all there is."""

    def __init__(self, path: str, lines: list[str], whole: bool, options: ReadOptions) -> None:
        self._path, self._lines, self._options = path, lines, options
        self.delimiter, self.quote, self.escape = _sniff(lines[options.skip_rows :], options)
        gap, quote = re.escape(self.delimiter), re.escape(self.quote)
        unquoted = re.sub(f"(?m)(^|{gap})({quote}[^{quote}]*{quote})+", r"\1", "\n".join(lines))
        self.padded = bool(re.search(f"{gap} +{quote}", unquoted))
        """Whether spaces stand between a delimiter and an opening quote."""
        rows = [row for row in self._parse(whole) if _filled(row.cells)]
        table = [row for row in rows if row.line >= options.skip_rows]
        if not table:
            raise InputError(f"{path!r} has no rows.")
        self.multiline = options.multiline or any(row.height > 1 for row in rows)
        widths = Counter(len(row.cells) for row in table if _filled(row.cells) > 1)
        self.width = max(widths, key=lambda n: (widths[n], n), default=len(table[-1].cells))
        top = self._top(table)
        self._body = [row for row in table[top + 1 :] if len(row.cells) == self.width]
        self.has_header = self._is_header(table[top])
        if self.has_header:
            self._check_second_header()
            self._check_header_width(table[top])
        else:
            top = self._first_record(table)
            self._body = [row for row in table[top:] if len(row.cells) == self.width]
        heading = rows[: len(rows) - len(table) + top + self.has_header]
        self.heading = [row.cells for row in heading]
        """The rows that are not data: any titles, then the header."""
        self.heading_lines = [lines[row.line] for row in heading]
        self.names = self._names(table[top].cells if self.has_header else [])
        if whole:
            self._check_total()

    def _parse(self, whole: bool) -> list[_Row]:
        text = "\n".join(self._lines) + "\n"
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        reader = csv.reader(
            io.StringIO(text + "end", newline=""),
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=None if self.escape == self.quote else self.escape,
            skipinitialspace=self.padded,
        )
        rows, start = [], 0
        for found in reader:
            rows.append(_Row(start, reader.line_num - start, found))
            start = reader.line_num
        if whole and rows[-1].height > 1:  # an open quote swallowed our last line
            raise self._error(
                rows[-1], "opens a quote that is never closed. Repair it, or set --quote"
            )
        return rows[:-1]

    def _error(self, row: _Row, problem: str) -> InputError:
        start = self._lines[row.line][:60]
        return InputError(f"Line {row.line + 1} of {self._path!r} ({start!r}) {problem}.")

    def _top(self, table: list[_Row]) -> int:
        """The first row that spans the table. Titles and export details are narrower."""
        regular = [row.cells for row in table if len(row.cells) == self.width]
        used = [place for place, column in enumerate(zip(*regular)) if "".join(column).strip()]
        for place, row in enumerate(table[:50]):
            reaches = len(row.cells) > used[-1] and bool(row.cells[used[-1]].strip())
            filled = _filled(row.cells)
            if len(row.cells) <= self.width and (
                (reaches and filled > len(used) / 2) or filled >= max(len(used) - 1, 3)
            ):
                return place
        return 0

    @cached_property
    def _columns(self) -> list[pa.Array]:
        rows = self._body[: max(20, _SAMPLED_CELLS // self.width)]
        return [cells.present(pa.array(column)) for column in zip(*(row.cells for row in rows))]

    @cached_property
    def _typed(self) -> np.ndarray:
        """Which columns hold numbers or dates."""
        text = pa.concat_arrays([column[:30] for column in self._columns])
        typed = _are_typed(text).reshape(len(self._columns), -1).sum(axis=1)
        return typed > 0.6 * cells.mask(text.is_valid()).reshape(len(typed), -1).sum(axis=1)

    def _words_over_numbers(self, row: list[str]) -> tuple[int, int]:
        """In the columns of numbers and dates, how many of the row's cells are words, and not."""
        text = cells.present(pa.array((row + [""] * self.width)[: self.width]))
        typed = _are_typed(text)
        words = cells.mask(text.is_valid()) & ~typed
        return int((words & self._typed).sum()), int((typed & self._typed).sum())

    def _is_header(self, row: _Row) -> bool:
        if self._options.header is not None:
            return self._options.header
        if not self._body:
            looks_like_data = bool(_are_typed(cells.present(pa.array(row.cells))).any())
        elif self._typed.any():
            words, values = self._words_over_numbers(row.cells)
            looks_like_data = values > 0 and words <= values // 4
        else:
            others = [body.cells for body in self._body if body.cells != row.cells]
            again = [cell in column for cell, column in zip(row.cells, zip(*others))]
            looks_like_data = sum(again) > len(row.cells) / 2
        if looks_like_data and not self._options.numbered:
            raise self._error(
                row,
                "seems to be data, not a header. Pass --no-header (the columns are then _c0, "
                "_c1, …), or --header if it does hold the names",
            )
        return not looks_like_data

    def _first_record(self, table: list[_Row]) -> int:
        """Without a header, only lone words above the first full row are a title."""
        for place, row in enumerate(table):
            if len(row.cells) == self.width or _filled(row.cells) > 1 or row.cells[0][:1].isdigit():
                return place
        return 0

    def _check_header_width(self, header: _Row) -> None:
        """Rows may end in a delimiter that the header lacks, but a value needs a name."""
        if any(_filled(row.cells[len(header.cells) :]) for row in self._body):
            raise self._error(
                header,
                f"has {len(header.cells)} names, but the rows have {self.width} cells. "
                "Name every column, or pass --skip-rows if this line is a title",
            )

    def _check_second_header(self) -> None:
        if self._options.header or len(self._body) < 3:
            return
        first = self._body[0]
        words, values = self._words_over_numbers(first.cells)
        alone = sum(
            bool(typed and cell.strip()) and all(row.cells[place] != cell for row in self._body[1:])
            for place, (cell, typed) in enumerate(zip(first.cells, self._typed))
        )
        if not values and min(words, alone) >= 2:
            raise self._error(
                first,
                "has words above columns of numbers. Remove it if it gives units; pass "
                f"--skip-rows {first.line} if it is the header, or --header if it is data",
            )

    def _check_total(self) -> None:
        firsts = [next(cell.strip() for cell in row.cells if cell.strip()) for row in self._body]
        if self._options.header or not firsts:
            return
        if _TOTAL.fullmatch(firsts[-1]) and firsts[-1] not in firsts[:-1]:
            raise self._error(
                self._body[-1],
                "seems to be a row of totals. Remove it, or pass --header if every row below the "
                "header is data",
            )

    def _names(self, header: list[str]) -> list[str]:
        header = header + [""] * (self.width - len(header))
        names = [" ".join(cell.split()) or f"_c{place}" for place, cell in enumerate(header)]
        uses = Counter(name.casefold() for name in names)
        if repeated := next((name for name in names if uses[name.casefold()] > 1), None):
            raise InputError(
                f"{self._path!r} has two columns named {repeated!r}. Rename one, or pass "
                "--no-header or --skip-rows if that line is not the header."
            )
        return names

    def conventions(self) -> list[Conventions]:
        """For each column: the flags, or what its own cells say, or what the file agrees on."""
        asked = Conventions(self._options.decimal or "", self._options.date_order or "")
        columns = self._columns[: len(self.names)]
        own = [cells.conventions_of(column) for column in columns]
        own += [Conventions()] * (len(self.names) - len(own))
        said = [{each[field] for each in own} - {""} for field in range(2)]
        agreed = Conventions(*(votes.pop() if len(votes) == 1 else "" for votes in said))
        if self.delimiter == ",":
            agreed = agreed._replace(decimal=".")
        return [asked.otherwise(each).otherwise(agreed) for each in own]


def _are_typed(text: pa.Array) -> np.ndarray:
    return ~np.isnan(cells.numbers(text)) | cells.look_like_dates(text)
