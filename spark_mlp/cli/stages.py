"""The pipeline that train saves and score loads."""

from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession

from spark_mlp.cli.scoring import INDEX, PROBABILITY
from spark_mlp.errors import InputError
from spark_mlp.ml.model import MultilayerPerceptronClassificationModel as Network
from spark_mlp.ml.persistence import load_pipeline
from spark_mlp.tables import LabelDecoder, TableEncoderModel

# Working columns, named so that they meet none of the user's.
FEATURES, LABEL = "_spark_mlp_features", "_spark_mlp_label"

ENCODER_COLUMNS = {"featuresCol": FEATURES, "indexedLabelCol": LABEL}
DECODER_COLUMNS = {"probabilityCol": PROBABILITY, "predictionCol": INDEX}
NETWORK_COLUMNS = {"featuresCol": FEATURES, "labelCol": LABEL, "rawPredictionCol": ""}
NETWORK_COLUMNS |= DECODER_COLUMNS

_CLASSES = [TableEncoderModel, Network, LabelDecoder]


def assemble(encoder: TableEncoderModel, network: Network) -> PipelineModel:
    decoder = encoder.decoder(dropCols=[FEATURES, LABEL], **DECODER_COLUMNS)
    return PipelineModel([encoder, network, decoder])


def load(spark: SparkSession, path: str) -> tuple[TableEncoderModel, Network, LabelDecoder]:
    match load_pipeline(spark, path, _CLASSES).stages:
        case [TableEncoderModel() as encoder, Network() as network, LabelDecoder() as decoder]:
            return encoder, network, decoder.setParams(dropCols=[], **DECODER_COLUMNS)
    expected = ", ".join(kind.__name__ for kind in _CLASSES)
    raise InputError(f"{path!r} is not a model for this job: its stages must be {expected}.")
