from datetime import date, timedelta

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.linalg import SparseVector, Vectors
from pyspark.sql import functions as F

from spark_mlp import InputError, MultilayerPerceptronClassifier, TableEncoder, read_table


def frame(spark, **columns):
    return spark.createDataFrame(list(zip(*columns.values())), list(columns))


def features(model, df):
    return np.array([row.features.toArray() for row in model.transform(df).collect()])


def kinds(model):
    return {t.column: t.kind if t.width else t.note for t in model.treatments}


def test_each_column_gets_the_treatment_that_suits_it(spark):
    n = range(60)
    df = frame(
        spark,
        size=[f"{i * 1.7:.1f}" if i % 9 else "?" for i in n],
        weight=[f"{i % 17} kg" for i in n],
        colour=["red", "green", "blue"] * 20,
        zip=["00123", "10115"] * 30,
        children=["0", "1", "2", "2", "3+"] * 12,
        member=["Yes", "no"] * 30,
        day=[date(2024, 1, 1) + timedelta(9 * i) for i in n],
        row=list(n),
        code=[f"C{i}x" for i in n],
        comment=[f"this is remark number {i}" for i in n],
        country=["NZ"] * 60,
        blank=[" "] * 60,
        tags=[["a"]] * 60,
    )
    assert kinds(TableEncoder().fit(df)) == {
        "size": "number", "weight": "number", "colour": "category", "zip": "category",
        "children": "category", "member": "boolean", "day": "date", "row": "an id",
        "code": "an id", "comment": "free text", "country": "constant", "blank": "empty",
        "tags": "of type array",
    }  # fmt: skip
    chosen = kinds(TableEncoder(columnTypes={"ROW": "number", "colour": "ignore"}).fit(df))
    assert (chosen["row"], chosen["colour"]) == ("number", "dropped on request")


def test_features_match_a_worked_example(spark):
    train = frame(spark, x=["0", "2", "10", None], c=["b", "a", "b", "b"], y=["u", "v", "u", "v"])
    model = TableEncoder(labelCol="y", numberBins=1).fit(train)
    new = frame(spark, C=["B", "a", "z", None], extra=[1, 2, 3, 4], x=["7", "NA", "oops", "1e9"])
    # The distance from the median in ranges, kept within a range of those seen; missing; b; a.
    expected = [[0.5, 0, 1, 0], [0, 1, 0, 1], [0, 1, 0, 0], [1.8, 0, 0, 0]]
    np.testing.assert_allclose(features(model, new), expected)
    assert model.featureGroups == {"x": [0, 1], "c": [2, 3]}
    with pytest.raises(InputError, match="needs 'c', but the table has no such column"):
        model.transform(new.drop("C"))


def test_a_model_reads_a_new_file_by_that_files_conventions(spark, tmp_path):
    (plain := tmp_path / "a.csv").write_text(
        "x,day,ok\n1234,2024-01-31,true\n2.5,2024-02-01,false\n-7,2025-06-05,true\n"
    )
    (german := tmp_path / "b.csv").write_text(
        "X;Day;OK\n1.234;31.01.2024;TRUE\n2,5;01.02.2024;FALSE\n-7;05.06.2025;TRUE\n"
    )
    typed = frame(
        spark,
        x=[1234.0, 2.5, -7.0],
        day=[date(2024, 1, 31), date(2024, 2, 1), date(2025, 6, 5)],
        ok=[True, False, True],
    )
    tables = [read_table(spark, plain), read_table(spark, german), typed]
    expected = features(TableEncoder().fit(tables[0]), tables[0])
    model = TableEncoder().fit(tables[1])
    for table in tables:
        np.testing.assert_array_equal(features(model, table), expected)


@pytest.mark.parametrize(
    ("values", "flag", "options", "note"),
    [
        (["01/02/2024", "03/04/2024"], "--date-order", {"date_order": "dmy"}, "2024-02-01 to "),
        (["1,234", "5,678"], "--decimal", {"decimal": ","}, "1.234 to 5.678"),
    ],
)
def test_an_ambiguous_column_is_refused_until_a_flag_settles_it(
    spark, tmp_path, values, flag, options, note
):
    (path := tmp_path / "t.csv").write_text("x;y\n" + "".join(f"{v};a\n" for v in values))
    with pytest.raises(InputError, match=f"Column 'x' holds .* {flag}"):
        TableEncoder().fit(read_table(spark, path))
    assert note in TableEncoder().fit(read_table(spark, path, **options)).treatments[0].note


def test_many_categories_stay_bounded_and_sparse(spark):
    df = spark.range(60_000, numPartitions=3).select(
        F.concat(F.lit("town"), F.col("id") % 5000).alias("town")
    )
    vectors = [row.features for row in TableEncoder().fit(df).transform(df.limit(50)).collect()]
    assert {(type(v), v.size, len(v.indices)) for v in vectors} == {(SparseVector, 1001, 1)}


def test_2000_columns_make_one_expression(spark, tmp_path):
    values = np.random.default_rng(0).integers(0, 100, (30, 2000))
    header = ",".join(f"x.{n}" for n in range(2000))
    np.savetxt(path := tmp_path / "wide.csv", values, "%d", ",", header=header, comments="")
    df = read_table(spark, path)
    found = features(TableEncoder().fit(df), df)
    np.testing.assert_allclose(
        found - found[0], (values - values[0]) / np.ptp(values, axis=0), atol=1e-12
    )


def test_vector_columns_pass_through_and_ready_features_stand_alone(spark):
    vectors = [Vectors.dense([1, 2]), Vectors.sparse(2, {1: 5})]
    df = frame(spark, embedding=vectors, kind=["a", "b"])
    assert features(TableEncoder().fit(df), df).tolist() == [[1, 0, 1, 2], [0, 1, 0, 5]]
    ready = df.withColumnRenamed("embedding", "features")
    assert features(TableEncoder().fit(ready), ready).tolist() == [[1, 2], [0, 5]]


def test_held_out_rows_do_not_shape_the_second_model(spark):
    df = frame(spark, x=[1.5, 2.5, 99.0], y=["a", "b", "c"], test=[False, False, True])
    whole, kept = TableEncoder(labelCol="y").fitWithHoldout(df, "test")
    assert [m.treatments[0].note for m in (whole, kept)] == ["1.5 to 99", "1.5 to 2.5"]
    assert kept.labels.names == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("labels", "names", "indices"),
    [
        (["yes", " Yes", "yes", "no", "", "NA"], ["no", "yes"], [1, 1, 1, 0, None, None]),
        (["EU", "NA", "AS", None], ["AS", "EU", "NA"], [1, 2, 0, None]),
        (["none", "mild", "none"], ["mild", "none"], [1, 0, 1]),
        ([10, -1, 2**60 + 1, 2], ["-1", "2", "10", str(2**60 + 1)], [2, 0, 3, 1]),
        ([1.0, float("nan"), 0.0], ["0", "1"], [1, None, 0]),
        ([True, False], ["false", "true"], [1, 0]),
    ],
)
def test_labels_become_indices(spark, labels, names, indices):
    df = frame(spark, x=[0.5 * n for n in range(len(labels))], y=labels)
    model = TableEncoder(labelCol="y").fit(df)
    assert model.labels.names == names
    assert [row.label for row in model.transform(df).collect()] == indices


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([n * 0.37 for n in range(40)], "looks continuous"),
        ([n * 7 for n in range(40)], "looks continuous"),
        ([f"name {n}" for n in range(40)], "40 different values"),
        (["a"] * 40, "is always 'a'"),
    ],
)
def test_a_column_that_is_no_label_is_refused(spark, labels, message):
    with pytest.raises(InputError, match=message):
        TableEncoder(labelCol="y").fit(frame(spark, x=[0.5, 1.5] * 20, y=labels))


def test_a_pipeline_saves_loads_and_predicts_in_the_labels_own_type(spark, tmp_path):
    df = frame(spark, x=[0.5, 9.5] * 10, y=[-1, 7] * 10)
    stages = [TableEncoder(labelCol="y"), MultilayerPerceptronClassifier(hiddenLayers=[4])]
    encoder, network = Pipeline(stages=stages).fit(df).stages
    PipelineModel([encoder, network, encoder.decoder()]).save(path := str(tmp_path / "model"))
    rows = PipelineModel.load(path).transform(df.drop("y")).collect()
    assert [row.prediction for row in rows] == [-1, 7] * 10
    assert rows[0]["probability_-1"] == pytest.approx(1 - rows[0]["probability_7"])
    assert rows[0]["probability_-1"] > 0.9
