"""The jobs in processes of their own."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.slow


def run(*command, cwd, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path} | variables
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def test_the_jobs_run_quietly_from_an_archive_and_as_a_command(write_csv, customers, tmp_path):
    write_csv(tmp_path / "t.csv", customers)
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        for file in (ROOT / "spark_mlp").rglob("*.*"):
            archive.write(file, file.relative_to(ROOT))
    trained = run(
        "spark-submit", "--py-files", "package.zip", ROOT / "jobs/train.py", "--input", "t.csv",
        "--label", "bought", "--model", "m", "--report", "r.html", cwd=tmp_path,
    )  # fmt: skip
    assert trained.returncode == 0, trained.stdout
    assert len((trained.stdout + trained.stderr).splitlines()) < 50
    assert "Confusion matrix" in (tmp_path / "r.html").read_text("utf-8")

    score = ["spark-mlp", "score", "--model", "m", "--input", "t.csv", "--output", "out"]
    assert run(*score, cwd=tmp_path).returncode == 0
    assert pq.read_table(tmp_path / "out").num_rows == 400

    write_csv(tmp_path / "t.csv", [*customers, ["short"]])
    failed = run(*score, "--overwrite", cwd=tmp_path)
    assert failed.returncode == 2 and "\tat " not in failed.stderr
    assert failed.stderr.splitlines()[-1].startswith("Error: The row [short] of t.csv")
    assert {path.name for path in tmp_path.iterdir()} == {
        "t.csv",
        "package.zip",
        "m",
        "r.html",
        "out",
    }
