import csv
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vectors
from sklearn.metrics import accuracy_score, log_loss


def read_csv(folder):
    (part,) = folder.glob("part-*")
    with part.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture
def score(job, trained, tmp_path):
    def run(table, *flags, model=trained[0] / "model"):
        return job(
            "score", "--model", model, "--input", table, "--output", tmp_path / "out", *flags
        )

    return run


@pytest.fixture
def train(job, quick, tmp_path):
    def run(table, *flags):
        outcome = job(
            "train", "--input", table, "--model", tmp_path / "m", "--config", quick, *flags
        )
        assert outcome.status == 0, outcome.err
        return tmp_path / "m"

    return run


def test_every_row_comes_out_once_with_true_metrics(score, trained, customers, tmp_path):
    assert score(trained[0] / "train.csv", "--metrics", tmp_path / "m.json").status == 0
    scored = pq.read_table(tmp_path / "out").to_pandas()
    assert scored.iloc[:400, :4].to_numpy().tolist() == customers[1:] and len(scored) == 401
    found, labelled = json.loads((tmp_path / "m.json").read_text()), scored[:400]
    assert (found["scoredRows"], found["rows"]) == (401, 400)
    assert found["accuracy"] == pytest.approx(accuracy_score(labelled.bought, labelled.prediction))
    assert found["logLoss"] == pytest.approx(log_loss(labelled.bought, labelled.probability_yes))


def test_odd_cells_are_scored_unchanged_and_counted(score, write_csv, tmp_path):
    rows = [
        ["note", "REGION", "spend.eur"],
        ['say "hi",\nthen go', " North ", "0150"],
        ["=1+1", "moon", "lots"],
        ["00123", "moon", "1e9"],
        ["", "south", "NA"],
    ]
    table = write_csv(tmp_path / "new.csv", rows)
    outcome = score(table, "--output-format", "csv", "--metrics", tmp_path / "m.json")
    written = read_csv(tmp_path / "out")
    assert [row[:3] for row in written] == rows
    assert [written[1][3], written[3][3]] == ["yes", "yes"]
    surprises = json.loads((tmp_path / "m.json").read_text())["surprises"]
    assert {tuple(each.values()) for each in surprises} == {
        ("region", "unseen categories", 2),
        ("spend.eur", "unreadable numbers", 1),
        ("spend.eur", "values far outside the training range", 1),
    }
    assert "2 unseen categories" in outcome.out and "accuracy" not in outcome.out


@pytest.mark.parametrize("rows", [[], [["", "north"], ["", "west"]]])
def test_a_table_with_no_rows_or_an_empty_column_is_scored(score, write_csv, tmp_path, rows):
    assert score(write_csv(tmp_path / "new.csv", [["spend.eur", "region"], *rows])).status == 0
    assert pq.read_table(tmp_path / "out").num_rows == len(rows)


def test_a_label_is_never_a_formula_but_a_number_stays_one(score, train, write_csv, tmp_path):
    labels = ["=cmd()", "-1", "@home"]
    table = write_csv(
        tmp_path / "t.csv", [["x", "label"], *([n % 3 + 0.5, labels[n % 3]] for n in range(90))]
    )
    score(table, "--output-format", "csv", model=(model := train(table)))
    assert [row[2] for row in read_csv(tmp_path / "out")[1:4]] == ["'=cmd()", "-1", "'@home"]
    score(table, "--overwrite", model=model)
    assert pq.read_table(tmp_path / "out")["prediction"].to_pylist()[:3] == labels


def test_a_table_without_a_header_is_matched_by_position(score, train, write_csv, tmp_path):
    rows = [[n % 2 + 0.5, n % 7, 10 * (n % 2)] for n in range(60)]
    model = train(write_csv(tmp_path / "t.csv", rows), "--label", "_c2")
    score(write_csv(tmp_path / "new.csv", [row[:2] for row in rows]), model=model)
    assert pq.read_table(tmp_path / "out")["prediction"].to_pylist() == ["0", "10"] * 30
    shifted = write_csv(tmp_path / "shifted.csv", [[1, *row] for row in rows])
    assert "4 columns and no header" in score(shifted, "--overwrite", model=model).err


def test_libsvm_files_may_mention_fewer_or_more_features(score, train, tmp_path):
    (table := tmp_path / "t.libsvm").write_text("-1 1:1 3:0.5\n+1 2:1 3:0.5\n" * 30)
    model = train(table)
    for content in ("-1 1:1\n1 2:1\n", "-1 1:1 9:4\n1 2:1\n"):
        (new := tmp_path / "new.libsvm").write_text(content)
        outcome = score(new, "--overwrite", "--output-format", "csv", model=model)
        assert [row[2] for row in read_csv(tmp_path / "out")] == ["prediction", "-1", "1"]
    assert "1 features beyond those of training" in outcome.out


def test_parquet_with_ready_features_keeps_its_columns(spark, score, train, tmp_path):
    points = np.random.default_rng(0).normal(size=(200, 2))
    rows = [(Vectors.dense(point), bool(point[0] > 0)) for point in points]
    spark.createDataFrame(rows, ["features", "label"]).write.parquet(table := str(tmp_path / "t"))
    score(table, model=train(table))
    scored = spark.read.parquet(str(tmp_path / "out")).collect()
    assert sorted(tuple(row.features) for row in scored) == sorted(map(tuple, points))
    assert sum(row.prediction is row.label for row in scored) > 185


def test_a_missing_or_clashing_column_is_named(score, write_csv, tmp_path):
    table = write_csv(tmp_path / "new.csv", [["spend", "region"], [1, "west"]])
    assert (
        "needs 'spend.eur', but the table has no such column. Did you mean 'spend'?"
        in score(table).err
    )
    write_csv(table, [["spend.eur", "region", "Prediction"], [1, "west", "old"]])
    assert "--prefix" in score(table).err
    score(table, "--prefix", "new_")
    (row,) = pq.read_table(tmp_path / "out").to_pylist()
    assert (row["Prediction"], row["new_prediction"]) == ("old", "no")


def test_earlier_output_outlives_a_refused_or_failed_run(score, write_csv, customers, tmp_path):
    score(table := write_csv(tmp_path / "new.csv", customers[:5]))
    write_csv(table, [*customers[:5], ["1", "2"], *customers[5:9]])
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    assert "Pass --overwrite" in score(table).err
    failed = score(table, "--overwrite")
    assert failed.status == 2 and failed.err.count("\n") == 1 and "[1,2] of new.csv" in failed.err
    assert "overlap" in score(tmp_path / "out", "--overwrite").err
    assert "reads from --output" in score(tmp_path / "o*", "--overwrite").err
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_overwrite_spares_a_folder_of_other_files(score, trained, tmp_path):
    (tmp_path / "out").mkdir()
    (notes := tmp_path / "out" / "notes.txt").write_text("mine")
    assert "did not write" in score(trained[0] / "train.csv", "--overwrite").err
    assert notes.read_text() == "mine"


def test_a_stage_of_another_class_is_never_loaded(score, trained, tmp_path):
    model = shutil.copytree(trained[0] / "model", tmp_path / "model")
    (metadata,) = model.glob("stages/2_*/metadata/part-*")
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"class": "this.Stage"}))
    outcome = score(trained[0] / "train.csv", model=model)
    assert outcome.status == 2 and "'this.Stage'" in outcome.err
