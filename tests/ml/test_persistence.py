import json
from itertools import count

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import SQLTransformer
from pyspark.ml.linalg import Vectors

from spark_mlp import FeedForwardTopology, InputError
from spark_mlp import MultilayerPerceptronClassificationModel as Model
from spark_mlp import MultilayerPerceptronClassifier as Classifier
from spark_mlp.ml.files import Files
from spark_mlp.ml.persistence import load_pipeline, save_pipeline
from tests.samples import ROOT, clusters, frame

X, Y = clusters()


@pytest.fixture(scope="module")
def models(spark):
    df = frame(spark, X, Y)
    return [Classifier(activation="gelu", maxIter=n, thresholds=[1, 2, 3]).fit(df) for n in (1, 2)]


@pytest.fixture
def saved(models, tmp_path):
    models[0].save(path := tmp_path / "model")
    return path


def params_of(stage):
    return {
        param.name: (value, stage.isSet(param)) for param, value in stage.extractParamMap().items()
    }


def test_a_model_comes_back_whole(models, saved):
    loaded = Model.load(saved)
    assert (loaded.uid, params_of(loaded)) == (models[0].uid, params_of(models[0]))
    assert loaded.predictRaw(X[0]) == models[0].predictRaw(X[0])
    assert not loaded.hasSummary


def test_a_model_of_format_version_one_opens(spark):
    model = Model.load(ROOT / "tests" / "ml" / "format-1")
    # It shifts by (1, 2) and scales by (2, 4); ReLU and a matrix of ones follow an identity layer.
    assert model.predictRaw([5, -2]) == Vectors.dense(2.5, 1.5)


def test_an_estimator_keeps_its_vector_and_its_topology(spark, tmp_path):
    topology = FeedForwardTopology.multiLayerPerceptron([2, 2])
    Classifier(topology=topology, initialWeights=np.arange(6.0)).save(tmp_path)
    loaded = Classifier.load(tmp_path)
    assert loaded.getInitialWeights() == Vectors.dense(range(6))
    assert loaded.getTopology().describe() == topology.describe()


def test_nothing_is_replaced_without_overwrite_and_only_models_with_it(models, saved):
    with pytest.raises(InputError, match="already exists"):
        models[1].save(saved)
    (notes := saved.parent / "notes.txt").write_text("mine")
    for path in (saved.parent, notes):
        with pytest.raises(InputError, match="not a saved model"):
            models[1].write().overwrite().save(path)
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("as_pipeline", [False, True])
def test_a_save_that_dies_at_any_point_leaves_a_whole_model(
    models, tmp_path, monkeypatch, as_pipeline
):
    def save(model, path):
        if as_pipeline:
            save_pipeline(PipelineModel([model]), path, overwrite=True)
        else:
            model.write().overwrite().save(path)

    def dying(method):
        def call(*arguments):
            if next(calls) == fatal:
                raise KeyboardInterrupt
            return method(*arguments)

        return call

    seen = []
    for fatal in count():
        save(models[0], path := str(tmp_path / str(fatal)))
        with monkeypatch.context() as patch:
            calls = count()
            for name in ("write", "rename", "delete"):
                patch.setattr(Files, name, dying(getattr(Files, name)))
            try:
                save(models[1], path)
                break
            except KeyboardInterrupt:
                pass
        loaded = PipelineModel.load(path).stages[0] if as_pipeline else Model.load(path)
        seen.append([model.weights for model in models].index(loaded.weights))
    assert set(seen) == {0, 1}
    assert len(list((tmp_path / str(fatal)).rglob("*.parquet"))) == 1


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def edit(**changes):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("arrays-*/*", cut_in_half, "damaged"),
        ("arrays-*/*", flip_a_byte, "damaged"),
        ("metadata/*", cut_in_half, "damaged"),
        ("metadata/*", lambda path: path.unlink(), "no saved model"),
        ("metadata/*", edit(details={}), "damaged"),
        ("metadata/*", edit(formatVersion=99), "format version 99.*Upgrade"),
        ("metadata/*", edit(**{"class": "os.system"}), "holds a os.system"),
    ],
)
def test_a_damaged_foreign_or_newer_model_is_a_clear_error(saved, pattern, change, message):
    change(next(saved.glob(pattern)))
    with pytest.raises(InputError, match=message):
        Model.load(saved)


def test_a_pipeline_with_an_unlisted_stage_is_not_loaded(spark, models, tmp_path):
    stages = [SQLTransformer(statement="SELECT * FROM __THIS__"), models[0]]
    Pipeline(stages=stages).fit(frame(spark, X, Y)).write().overwrite().save(str(tmp_path))
    with pytest.raises(InputError, match="SQLTransformer"):
        load_pipeline(spark, str(tmp_path), [Model])
