"""The installed command and the archive work away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from spark_mlp.engines.shipping import archive
from tests.samples import ROOT, bare_python

pytestmark = pytest.mark.slow

TRAIN = ["--input", "rows.csv", "--label", "big", "--model", "model", "--report", "report.html"]


def run(folder, *command, **environment):
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=folder, env=inherited | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "rows.csv").write_text(
        "size,big\n" + "".join(f"{n % 20},{n % 20 > 9}\n" for n in range(80))
    )
    return tmp_path


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_gives_a_working_command(folder, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(folder, "git", "clone", ROOT, "clone")
        run(folder, sys.executable, "-m", "build", "--wheel", "--outdir", ".", "clone")
        requirement = next(folder.glob("*.whl"))
    run(folder, sys.executable, "-m", "venv", "env")
    run(folder, "env/bin/pip", "install", "--no-deps", requirement)
    # It borrows our dependencies, but not the hook that imports the checkout.
    next(folder.glob("env/lib/*/site-packages")).joinpath("ours.pth").write_text(
        sysconfig.get_path("purelib")
    )
    environment = {"PYSPARK_PYTHON": str(folder / "env/bin/python")}
    run(folder, "env/bin/spark-mlp", "train", *TRAIN, **environment)
    assert "<html" in (folder / "report.html").read_text()


def test_the_py_files_archive_is_all_that_a_job_needs(folder):
    shutil.copy(archive(), folder / "spark_mlp.zip")
    submit = [Path(sys.executable).with_name("spark-submit"), "--py-files", "spark_mlp.zip"]
    run(folder, *submit, ROOT / "jobs/train.py", *TRAIN, PYSPARK_PYTHON=bare_python(folder))
    assert "<html" in (folder / "report.html").read_text()
