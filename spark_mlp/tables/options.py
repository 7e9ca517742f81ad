"""What a user may say about a table's files. Whatever is left unsaid is found from the files."""

import codecs
from dataclasses import dataclass, field
from typing import Any

from spark_mlp.errors import InputError, suggestion

FORMATS = ("csv", "tsv", "json", "parquet", "orc", "libsvm", "table")


def _option(meaning: str, kind: type = str, default: Any = None, choices: Any = None) -> Any:
    return field(default=default, metadata={"help": meaning, "type": kind, "choices": choices})


@dataclass
class ReadOptions:
    """Each field with a `help` is a keyword of `read_table`, a flag and a key of a recipe."""

    format: str | None = _option("the kind of input; table is the catalog", choices=FORMATS)
    header: bool | None = _option("whether a line of names comes first", bool)
    delimiter: str | None = _option("the character between cells; \\t for a tab")
    quote: str | None = _option("the character around a cell that holds the delimiter")
    escape: str | None = _option("the character before a quote within a quoted cell")
    multiline: bool = _option("whether a record may span lines", bool, False)
    skip_rows: int = _option("lines above the table", int, 0)
    encoding: str | None = _option("the encoding of delimited text, if it is not UTF-8")
    decimal: str | None = _option("the decimal mark, to read 1,234", choices=(".", ","))
    date_order: str | None = _option("how to read 01/02/2024", choices=("dmy", "mdy"))
    numbered: bool = False
    """Whether the caller expects `_c0`, `_c1`, …, so that a missing header is no surprise."""

    def __post_init__(self) -> None:
        for name, declared in self.__dataclass_fields__.items():
            value, about = getattr(self, name), declared.metadata
            if value is None or not about:
                continue
            if type(value) is not about["type"] or (type(value) is int and value < 0):
                expected = {str: "text", bool: "true or false", int: "a whole number from 0 up"}
                raise InputError(f"{name} is {value!r}, but must be {expected[about['type']]}.")
            if about["choices"] and value not in about["choices"]:
                raise InputError(f"{name} is {value!r}. {suggestion(value, about['choices'])}")
        if self.delimiter in ("\\t", "tab") or (self.format == "tsv" and not self.delimiter):
            self.delimiter = "\t"
        for name in ("delimiter", "quote", "escape"):
            if (value := getattr(self, name)) is not None and len(value) != 1:
                raise InputError(f"{name} is {value!r}, but must be one character.")
        try:
            name = codecs.lookup(self.encoding).name if self.encoding else ""
        except LookupError:
            raise InputError(
                f"encoding is {self.encoding!r}, but must be a name such as windows-1252 or utf-16."
            ) from None
        java_names = {"utf-8-sig": "utf-8", "iso8859-1": "iso-8859-1", "ascii": "us-ascii"}
        self.encoding = java_names.get(name, name.replace("-le", "le").replace("-be", "be")) or None
