import math

import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from spark_mlp import InputError, TrainingError
from spark_mlp import MultilayerPerceptronClassifier as Classifier
from tests.samples import clusters, column, frame

GOOD = [([0.0, 1.0], 0.0, 1.0), ([1.0, 0.0], 1.0, 1.0)]
SCHEMA = "features array<double>, label double, w double"


@pytest.fixture(scope="module")
def model(spark):
    return Classifier(layers=[2, 3, 2]).fit(spark.createDataFrame(GOOD, SCHEMA))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((None, 0.0, 1.0), "'features' has a null row"),
        (([math.nan, 0.0], 0.0, 1.0), "'features' holds the value NaN"),
        (([None, 0.0], 0.0, 1.0), "'features' holds the value NaN or null"),
        (([-math.inf, 0.0], 0.0, 1.0), "'features' holds the value -inf"),
        (([1.0, 2.0, 3.0], 0.0, 1.0), r"'features' has 3 values per row, but layers\[0\] is 2"),
        (([1.0, 2.0], None, 1.0), "'label' holds the value null"),
        (([1.0, 2.0], 0.5, 1.0), "'label' holds the value 0.5"),
        (([1.0, 2.0], -1.0, 1.0), "'label' holds the value -1"),
        (([1.0, 2.0], 2.0, 1.0), "'label' holds the value 2, but .* 0 to 1"),
        (([1.0, 2.0], 0.0, -1.0), "'w' holds the value -1"),
        (([1.0, 2.0], 0.0, math.inf), "'w' holds the value inf"),
    ],
)
def test_a_bad_row_is_named_in_one_line(spark, row, message):
    with pytest.raises(InputError, match=message) as caught:
        Classifier(layers=[2, 2], weightCol="w").fit(spark.createDataFrame([*GOOD, row], SCHEMA))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no rows"),
        ([*GOOD, ([1.0, 2.0], 2e9, 1.0)], "2000000000, but .*at most 100,000 classes"),
        ([GOOD[0], ([1.0], 1.0, 1.0)], "Every row needs"),
    ],
)
def test_data_that_gives_no_shape_is_refused(spark, rows, message):
    with pytest.raises(InputError, match=message):
        Classifier().fit(spark.createDataFrame(rows, SCHEMA))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"layers": [2]}, r"layers is \[2\], but must be two or more"),
        ({"solver": "lbfgs"}, "must be one of l-bfgs, gd, sgd, adam"),
        ({"maxIter": 1.5}, "maxIter is 1.5"),
        ({"featuresCol": "feature"}, "Did you mean 'features'"),
        ({"featuresCol": "w"}, "'w' is double, but featuresCol needs vectors"),
        ({"labelCol": "features"}, "StringIndexer"),
        ({"predictionCol": "label"}, "already exists"),
        ({"layers": [2, 2], "hiddenLayers": [3]}, "only one of them"),
        ({"layers": [2, 2], "initialWeights": [1.0]}, "has 1 values, but the network has 6"),
        ({"layers": [2, 2], "thresholds": [1, 1, 1]}, "has 3 values, but the network has 2"),
        ({"layers": [2, 2], "classWeight": [1]}, "has 1 values, but the network has 2"),
        ({"layers": [2, 10**5, 10**5, 2]}, "weights, but the limit for solver 'l-bfgs'"),
        ({"layers": [2, 2 * 10**9]}, "2,000,000,000 classes"),
        ({"dropout": 0.5}, "solver='adam'"),
    ],
)
def test_bad_params_are_refused_before_any_job(spark, params, message):
    df = spark.createDataFrame(GOOD, SCHEMA).where(F.raise_error("a job ran").isNull())
    with pytest.raises(InputError, match=message):
        Classifier(**params).fit(df)


def test_a_misspelt_param_gets_a_suggestion():
    with pytest.raises(TypeError, match="Did you mean 'maxIter'"):
        Classifier(max_iter=3)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_a_diverged_fit_returns_no_model(spark, solver):
    with pytest.raises(TrainingError, match="diverged.*Lower stepSize"):
        Classifier(solver=solver, stepSize=1e6, maxIter=30).fit(frame(spark, *clusters()))


@pytest.mark.parametrize("features", [None, [math.nan, 0.0], [1.0, 2.0, 3.0], [1.0]])
def test_a_row_that_cannot_be_scored_is_an_error_or_null(spark, model, features):
    df = spark.createDataFrame([GOOD[0], (features, 0.0, 1.0), GOOD[1]], SCHEMA)
    with pytest.raises(Exception, match="Column 'features' h"):
        model.transform(df).collect()
    kept = model.copy().setHandleInvalid("keep").transform(df.coalesce(1)).collect()
    assert [row.prediction for row in kept] == [0, None, 1]
    assert kept[1].probability is kept[1].rawPrediction is None


def test_a_batch_of_nothing_but_null_rows_is_kept(spark, model):
    df = spark.createDataFrame([(None, 0.0, 1.0)], SCHEMA)
    assert model.copy().setHandleInvalid("keep").transform(df).first().probability is None


@pytest.mark.parametrize("vector", [[1, 2, 3], Vectors.sparse(5, {}), [1, math.nan], [[1, 2]]])
def test_predict_refuses_a_bad_vector(model, vector):
    with pytest.raises(InputError, match="The vector h"):
        model.predict(vector)


def test_a_timestamp_and_a_constant_simply_work(spark):
    offsets = np.random.default_rng(0).uniform(-40, 40, 200)
    df = frame(spark, np.c_[1.7e12 + offsets, np.full(200, 7.0)], offsets > 0, [0, 1, 199, 0])
    model = Classifier(hiddenLayers=[4]).fit(df)
    assert np.mean(column(model.transform(df), "prediction") == (offsets > 0)) > 0.97
    assert model.predictRaw([1.7e12 + 30, 7]) == model.predictRaw([1.7e12 + 30, 1e6])
