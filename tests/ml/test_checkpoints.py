import pytest

from spark_mlp import InputError
from spark_mlp import MultilayerPerceptronClassifier as Classifier
from spark_mlp.ml.checkpoints import Checkpoints
from tests.samples import clusters, frame

ADAM = {
    "solver": "adam",
    "maxIter": 3,
    "hiddenLayers": [8],
    "dropout": 0.2,
    "validationFraction": 0.2,
}


@pytest.fixture
def interrupt(spark, monkeypatch):
    """Runs a fit that saves after each step and dies after the fourth."""

    def run(estimator, df):
        save, saves = Checkpoints.save_if_due, []

        def save_then_die(*arguments):
            saves.append(save(*arguments))
            if len(saves) == 4:
                raise KeyboardInterrupt

        spark.conf.set("spark.mlp.checkpointInterval", "0")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Checkpoints, "save_if_due", save_then_die)
            estimator.fit(df)
        spark.conf.unset("spark.mlp.checkpointInterval")

    return run


@pytest.mark.parametrize("torn", [False, True])
def test_adam_resumes_to_the_uninterrupted_weights(spark, interrupt, tmp_path, caplog, torn):
    df, estimator = frame(spark, *clusters()), Classifier(**ADAM, checkpointDir=str(tmp_path))
    interrupt(estimator, df)
    assert len(list(tmp_path.iterdir())) == 2
    if torn:
        next(tmp_path.glob("*-4/arrays-*/*")).write_bytes(b"PAR1")
    with caplog.at_level("INFO", "spark_mlp"):
        resumed = estimator.fit(df)
    assert f"Resuming after iteration {0 if torn else 1}" in caplog.text
    assert ("torn checkpoint" in caplog.text) == torn
    assert resumed.weights == Classifier(**ADAM).fit(df).weights
    assert not list(tmp_path.iterdir())


def test_lbfgs_goes_on_from_the_saved_weights(spark, interrupt, tmp_path):
    df, estimator = frame(spark, *clusters()), Classifier(maxIter=8, checkpointDir=str(tmp_path))
    interrupt(estimator, df)
    resumed = estimator.fit(df.repartition(3)).summary().objectiveHistory
    whole = estimator.fit(df).summary().objectiveHistory
    assert resumed[:5] == whole[:5]
    assert resumed[5] != whole[5]  # its memory starts empty
    assert resumed == sorted(resumed, reverse=True)
    assert len(resumed) == 9


def test_a_checkpoint_from_other_data_or_settings_is_refused(spark, interrupt, tmp_path):
    df, estimator = frame(spark, *clusters()), Classifier(**ADAM, checkpointDir=str(tmp_path))
    interrupt(estimator, df)
    for other, rows in (
        (estimator, frame(spark, *clusters(seed=1))),
        (estimator.copy().setSeed(1), df),
    ):
        with pytest.raises(InputError, match="other data or settings"):
            other.fit(rows)
    assert len(list(tmp_path.iterdir())) == 2
