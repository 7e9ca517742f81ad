"""The entry point of `spark-mlp` and of the scripts for spark-submit."""

import re
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from spark_mlp.cli import arguments, console
from spark_mlp.cli.session import session
from spark_mlp.cli.warming import import_all
from spark_mlp.engines.watchdog import input_error_in
from spark_mlp.errors import InputError, TrainingError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a job and return its exit status: 2 for input that it refuses, 1 for other failures."""
    verbose = False
    try:
        args = arguments.parse(sys.argv[1:] if argv is None else argv)
        verbose = args.verbose
        with ThreadPoolExecutor(1) as pool:  # importing takes a second, and so does starting Spark
            imported = pool.submit(import_all, job := f"spark_mlp.cli.{args.job}", "clevercsv")
            with console.showing_logs(), session(f"spark-mlp {args.job}", verbose) as spark:
                imported.result()
                import_module(job).run(spark, args)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        if verbose:
            raise
        cause = input_error_in(error) or error
        print(console.printable(f"Error: {_explained(cause)}"), file=sys.stderr)
        return 2 if isinstance(cause, InputError) else 1
    return 0


def _explained(error: Exception) -> str:
    """Ours as it is. Of Spark's, the innermost cause, which is the one that says something."""
    text = str(error).strip()
    if isinstance(error, InputError | TrainingError):
        return text.removesuffix(" SQLSTATE: P0001")
    if "Unescaped quote character" in text:
        return "A quoted cell has a stray quote or no end. Repair it, or set --quote or --escape."
    causes = re.findall(r"^(?:Caused by)?: (?:[\w$]+\.)*(.+)", text, re.MULTILINE)
    causes = re.findall(r"^[\w.]+Error: .+", text, re.MULTILINE) or causes  # a Python task's
    cause = causes[-1] if causes else f"{type(error).__name__}: {text.partition(chr(10))[0]}"
    file = re.search(r"while reading file (\S+?)\.?\s", text)
    return f"{cause[:300]}{f' (in {file[1]})' if file else ''} Pass --verbose for the details."
