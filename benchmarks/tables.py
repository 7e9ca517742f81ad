"""Measure the jobs on real tables: `python -m benchmarks.tables FOLDER [accuracy|overhead|scale]`.

FOLDER holds the public files that TABLES names. Every figure comes from the jobs' own commands.
"""

import argparse
import io
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow.dataset

from benchmarks.demo import ROOT, environment
from spark_mlp.cli.main import main as run_job
from spark_mlp.cli.session import session

TABLES = {
    "adult": ["--label", "class"],
    "bank-additional": ["--label", "conversion"],
    "glass": ["--label", "_c9"],
    "horse-colic": ["--label", "_c23", "--drop", "_c2,_c22,_c24,_c25,_c26,_c27"],
    "letter": ["--label", "letter"],
    "mammography": ["--label", "_c6"],
    "penguins": ["--label", "species"],
    "penguins_raw": ["--label", "Species"],
    "titanic": ["--label", "survived", "--drop", "alive"],
}
EMPTY_JOB = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
spark.range(1).count()
spark.stop()
"""


def _quietly(*argv: object) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
        status = run_job([*map(str, argv), "--overwrite"])
    if status:
        sys.exit(errors.getvalue())


def accuracy(folder: Path, work: Path) -> None:
    """Train on four rows in five, and score every fifth. The baseline is the class shares."""
    print("table              accuracy  log loss  baseline accuracy  baseline log loss")
    figures = []
    train, test, model, metrics = (work / n for n in ("train.csv", "test.csv", "model", "m.json"))
    with session("tables", verbose=False):
        for name, flags in TABLES.items():
            lines = [line + b"\n" for line in (folder / f"{name}.csv").read_bytes().splitlines()]
            header = [] if flags[1].startswith("_c") else [lines.pop(0)]
            train.write_bytes(b"".join(header + [x for n, x in enumerate(lines) if n % 5 != 4]))
            test.write_bytes(b"".join(header + lines[4::5]))
            _quietly("train", "--input", train, "--model", model, *flags)
            outputs = ["--output", work / "scored", "--metrics", metrics]
            _quietly("score", "--input", test, "--model", model, *outputs)
            found = json.loads(metrics.read_text())
            assert found["rows"] == len(lines[4::5])
            figures.append(
                [m[k] for m in (found, found["baseline"]) for k in ("accuracy", "logLoss")]
            )
            print(
                "{:18} {:8.4f}  {:8.4f}  {:17.4f}  {:17.4f}".format(name, *figures[-1]), flush=True
            )
    print("{:18} {:8.4f}  {:8.4f}".format("mean", *np.mean(figures, axis=0)))


class Cost(NamedTuple):
    seconds: float
    python_megabytes: float
    """The driver's peak, without the pages of mapped files, which the system may drop."""
    mapped_megabytes: float
    jvm_megabytes: float


def _submit(*argv: object) -> Cost:
    started, peaks = time.perf_counter(), [0, 0, 0]
    with tempfile.TemporaryFile("w+") as log:
        command = ["spark-submit", *map(str, argv)]
        jvm = psutil.Popen(command, env=environment(), stdout=log, stderr=subprocess.STDOUT)
        while jvm.poll() is None:
            with suppress(psutil.Error):
                drivers = [p for p in jvm.children() if any(a.endswith(".py") for a in p.cmdline())]
                memory = [driver.memory_info() for driver in drivers]
                mapped = sum(getattr(each, "shared", 0) for each in memory)
                sizes = [sum(each.rss for each in memory) - mapped, mapped, jvm.memory_info().rss]
                peaks = list(map(max, peaks, sizes))
            time.sleep(0.05)
        if jvm.returncode:
            log.seek(0)
            sys.exit(log.read())
    return Cost(time.perf_counter() - started, *(peak / 2**20 for peak in peaks))


def _jobs(table: Path, work: Path) -> dict[str, list[object]]:
    shared = ["--input", table, "--model", work / "model", "--overwrite"]
    return {
        "train": [ROOT / "jobs/train.py", *shared, "--label", "conversion"],
        "score": [ROOT / "jobs/score.py", *shared, "--output", work / "scored"],
    }


def overhead(folder: Path, work: Path, repeats: int) -> None:
    """Whole commands in turn, against a job that starts a session and counts one row."""
    (empty := work / "empty.py").write_text(EMPTY_JOB)
    jobs = {"empty": [empty]} | _jobs(folder / "bank-additional.csv", work)
    runs = [{name: _submit(*job).seconds for name, job in jobs.items()} for _ in range(repeats)]
    medians = {name: statistics.median(run[name] for run in runs) for name in jobs}
    for name, seconds in medians.items():
        each = ", ".join(f"{run[name]:.1f}" for run in runs)
        print(f"{name}: {seconds:.1f} s ({each}), {seconds - medians['empty']:+.1f} s over empty")


def _rows_parsed(events: Path) -> int:
    """The rows that came out of CSV scans, by the count in the event log."""
    scans, total = set(), 0
    for file in sorted(
        path for path in events.rglob("*") if path.is_file() and path.name[0] != "."
    ):
        for event in map(json.loads, file.read_text().splitlines()):
            plans = [event["sparkPlanInfo"]] if "sparkPlanInfo" in event else []
            for plan in plans:
                plans += plan["children"]
                if plan["nodeName"].startswith("Scan csv"):
                    scans |= {
                        m["accumulatorId"]
                        for m in plan["metrics"]
                        if m["name"] == "number of output rows"
                    }
            if event["Event"] == "SparkListenerTaskEnd":
                updates = event["Task Info"]["Accumulables"]
                total += sum(int(update["Update"]) for update in updates if update["ID"] in scans)
    return total


def scale(folder: Path, work: Path, sizes: list[int]) -> None:
    """The bank table's rows, drawn at random until the file has each size."""
    header, *lines = (folder / "bank-additional.csv").read_bytes().splitlines()
    table, events = work / "large.csv", work / "events"
    logged = {"enabled": "true", "dir": events, "compress": "false"}
    conf = [part for key, v in logged.items() for part in ("--conf", f"spark.eventLog.{key}={v}")]
    for megabytes in sizes:
        rng, rows = np.random.default_rng(0), 0
        with table.open("wb") as file:
            file.write(header + b"\n")
            while file.tell() < megabytes * 10**6:
                file.writelines(lines[n] + b"\n" for n in rng.integers(len(lines), size=10_000))
                rows += 10_000
        for name, job in _jobs(table, work).items():
            events.mkdir()
            cost = _submit(*conf, *job)
            print(
                f"{name} {megabytes:,} MB, {rows:,} rows: {cost.seconds:.0f} s, "
                f"{cost.seconds / rows * 1e6:.1f} µs a row, "
                f"parsed {_rows_parsed(events) / rows:.2f} times, "
                f"driver Python {cost.python_megabytes:.0f} MB "
                f"and {cost.mapped_megabytes:.0f} MB mapped, JVM {cost.jvm_megabytes:.0f} MB",
                flush=True,
            )
            shutil.rmtree(events)
        assert pyarrow.dataset.dataset(work / "scored").count_rows() == rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", nargs="?", choices=["accuracy", "overhead", "scale"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[250, 500, 1000])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if args.part in (None, "overhead"):
            overhead(args.folder, Path(work), args.repeats)
        if args.part in (None, "scale"):
            scale(args.folder, Path(work), args.megabytes)
        if args.part in (None, "accuracy"):  # last, because its JVM outlives the session
            accuracy(args.folder, Path(work))


if __name__ == "__main__":
    main()
