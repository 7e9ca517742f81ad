import json
from html.parser import HTMLParser

import numpy as np
import pytest
from pyspark.ml import PipelineModel

from spark_mlp import read_table


def test_training_beats_the_baseline_and_says_what_it_did(trained):
    folder, outcome = trained
    found = json.loads((folder / "metrics.json").read_text())
    assert found["accuracy"] > 0.85 > found["baseline"]["accuracy"]
    assert (found["rows"], found["unlabelledRows"], found["refitted"]) == (400, 1, True)
    assert 50 < found["testRows"] == np.sum(found["confusion"]) < 110
    assert found["importances"]["spend.eur"] > found["importances"]["region"] > 0
    assert found["warnings"] == ["Left out 1 of the rows, whose label is missing ('')."]
    lines = [" ".join(line.split()) for line in outcome.out.splitlines()]
    assert {"customer id set aside an id", "region category 3 values"} <= set(lines)
    assert f"accuracy {found['accuracy']:.4f} {found['baseline']['accuracy']:.4f}" in lines


def test_the_saved_model_is_a_plain_pipeline(spark, trained, customers):
    table = read_table(spark, trained[0] / "train.csv")
    scored = PipelineModel.load(str(trained[0] / "model")).transform(table)
    assert scored.columns == [*customers[0], "prediction", "probability_no", "probability_yes"]
    assert scored.where("prediction = bought").count() > 340


def test_a_leak_and_a_useless_model_are_pointed_out(job, write_csv, quick, tmp_path):
    rng = np.random.default_rng(1)
    rows = [
        [rng.random(), ["dead", "alive"][y], y + rng.random() / 2, y]
        for y in rng.integers(2, size=300)
    ]
    table = write_csv(tmp_path / "t.csv", [["noise", "state", "score", "label"], *rows])
    command = ["train", "--input", table, "--model", tmp_path / "m", "--config", quick]
    leaking = job(*command).err
    assert [
        f"{name!r} alone gives the label away" in leaking for name in ("noise", "state", "score")
    ] == [False, True, True]
    assert "no better" not in leaking
    assert (
        "no better than the baseline" in job(*command, "--drop", "state,score", "--overwrite").err
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_names_and_labels_stay_text_in_the_report(job, write_csv, quick, tmp_path):
    name, labels = "<script>`{{ 7*7 }}'</script>", ['"><img src=x onerror=f()>', "<b>&amp;"]
    table = write_csv(
        tmp_path / "t.csv", [[name, "label"], *([n % 2 + n / 99, labels[n % 2]] for n in range(60))]
    )
    report = tmp_path / "new" / "report.html"
    job("train", "--input", table, "--model", tmp_path / "m", "--config", quick, "--report", report)
    page = Page(report.read_text("utf-8"))
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    sections = [
        "Learning curves",
        "Confusion matrix",
        "Calibration",
        "Feature importances",
        "Settings",
    ]
    assert all(text in page.text for text in [name, *labels, *sections])


def test_a_recipe_sets_columns_weights_and_the_network(job, write_csv, customers, tmp_path):
    rows = [
        [*customers[0], "w"],
        *([*row, 1 if row[3] == "yes" else 1e-6] for row in customers[1:]),
    ]
    (recipe := tmp_path / "r.toml").write_text(
        '[job]\nlabel = "bought"\ntestFraction = 0.5\nrefit = false\n'
        '[columns]\nspend.eur = "ignore"\n'
        '[model]\nsolver = "l-bfgs"\nhiddenLayers = [5]\nweightCol = "W"\n'
    )
    table, metrics = write_csv(tmp_path / "t.csv", rows), tmp_path / "m.json"
    job(
        "train",
        "--input",
        table,
        "--model",
        tmp_path / "m",
        "--config",
        recipe,
        "--metrics",
        metrics,
    )
    found = json.loads(metrics.read_text())
    assert found["settings"]["layers"] == [3, 5, 2]
    assert found["testRows"] > 160 and not found["refitted"]
    assert [each["recall"] for each in found["classes"]] == [0, 1]


@pytest.mark.parametrize(
    ("flags", "recipe", "message"),
    [
        (["--label", "bougth"], "", "Did you mean 'bought'?"),
        (["--drop", "regoin"], "", "Did you mean 'region'?"),
        (["--drop", "bought"], "", "'bought' is the label"),
        (["--label", "spend.eur"], "", "looks continuous"),
        (["--lable", "x"], "", "Did you mean '--label'?"),
        (["--input", "nowhere.csv"], "", "There is no file or table 'nowhere.csv'"),
        (["--config", "nowhere.toml"], "", "There is no recipe"),
        (["--metrics", "{table}", "--overwrite"], "", "--metrics and --input overlap"),
        (["--metrics", "{table}/m.json"], "", "--metrics and --input overlap"),
        (["--report", "{recipe}.d/x/../../r.toml", "--overwrite"], "", "overlap"),
        ([], "[model]\nmaxIters = 3", "Did you mean 'maxIter'?"),
        ([], "[model]\nmaxIter = -3", "maxIter is -3"),
        ([], "maxIter = 3", "belongs under [model]"),
        ([], "[colums]\na = 'number'", "Did you mean 'columns'?"),
        ([], "[columns]\nregion = 'numbr'", "Did you mean 'number'?"),
        ([], "[read]\nheader = 'no'", "must be true or false"),
        ([], "[model", "is not TOML"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(job, trained, tmp_path, flags, recipe, message):
    table = trained[0] / "train.csv"
    (config := tmp_path / "r.toml").write_text(recipe)
    outcome = job(
        "train", "--input", table, "--label", "bought", "--model", tmp_path / "m",
        "--config", config, *(flag.format(table=table, recipe=config) for flag in flags),
    )  # fmt: skip
    assert outcome.status == 2 and message in outcome.err
    assert outcome.err.count("\n") == 1
    assert list(tmp_path.iterdir()) == [config]


def test_a_model_is_replaced_only_on_request_and_by_a_run_that_succeeds(job, trained):
    folder = trained[0]
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    command = ["train", "--input", folder / "train.csv", "--model", folder / "model", "--label"]
    assert "Pass --overwrite" in job(*command, "bought").err
    assert job(*command, "spend.eur", "--overwrite").status == 2
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_the_recipes_in_conf_load(job, trained, tmp_path, request):
    recipes = sorted((request.config.rootpath / "conf").glob("*.toml"))
    command = ["train", "--input", "nowhere.csv", "--model", tmp_path / "m", "--config"]
    assert recipes and all("no file or table" in job(*command, recipe).err for recipe in recipes)
