"""Train on scikit-learn's handwritten digits with spark-submit, and score the rows held out."""

import csv
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from sklearn.datasets import load_digits

ROOT = Path(__file__).resolve().parents[1]
FOLDER = Path("build/demo")
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def environment() -> dict[str, str]:
    """Makes spark-submit, the driver and the workers all use this interpreter's packages."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    pythons = dict.fromkeys(["PYSPARK_PYTHON", "PYSPARK_DRIVER_PYTHON"], sys.executable)
    return {"SPARK_LOCAL_IP": "127.0.0.1", **os.environ, "PATH": path, **pythons}


def submit(job: str, **flags: object) -> None:
    command = ["spark-submit", f"jobs/{job}.py", "--overwrite"]
    for name, value in flags.items():
        command += [f"--{name.replace('_', '-')}", str(value)]
    print(f"\n$ {shlex.join(command)}", flush=True)
    if status := subprocess.run(command, env=environment()).returncode:
        sys.exit(status)


def write_tables(train: Path, new: Path) -> None:
    digits = load_digits()
    rows = [[*map(int, pixels), WORDS[digit]] for pixels, digit in zip(digits.data, digits.target)]
    for path, held_out in ((train, False), (new, True)):
        with path.open("w", newline="") as file:
            chosen = [row for place, row in enumerate(rows) if (place % 5 == 4) == held_out]
            csv.writer(file).writerows([[*digits.feature_names, "digit"], *chosen])


def main() -> None:
    os.chdir(ROOT)
    FOLDER.mkdir(parents=True, exist_ok=True)
    train, new, model = FOLDER / "digits.csv", FOLDER / "new-digits.csv", FOLDER / "model"
    report, metrics, scored = FOLDER / "report.html", FOLDER / "metrics.json", FOLDER / "scored"
    write_tables(train, new)
    submit("train", input=train, label="digit", model=model, report=report)
    submit("score", model=model, input=new, output=scored, output_format="csv", metrics=metrics)
    found = json.loads(metrics.read_text())
    print(f"The report is {report}, and the scored rows are in {scored}.")
    print(f"Held-out accuracy: {found['accuracy']:.1%} on {found['rows']} rows")


if __name__ == "__main__":
    main()
