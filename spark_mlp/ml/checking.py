"""What can be refused before any Spark job runs, and how the input is then to be read."""

from pyspark.sql import DataFrame

from spark_mlp.engines import choice
from spark_mlp.engines.cluster import Cluster
from spark_mlp.engines.loading import Loader
from spark_mlp.engines.store import Source
from spark_mlp.errors import InputError
from spark_mlp.ml import scoring
from spark_mlp.ml.params import PerceptronParams
from spark_mlp.ml.solving import topology_for
from spark_mlp.network.stacker import DataStacker
from spark_mlp.network.topology import FeedForwardTopology
from spark_mlp.solvers.mini_batch import RULES

_RIVALS = [
    ("layers", "hiddenLayers"),
    ("validationFraction", "validationIndicatorCol"),
    *(
        ("topology", name)
        for name in ("layers", "hiddenLayers", "activation", "residual", "dropout")
    ),
]


def check_fits_network(params: PerceptronParams, topology: FeedForwardTopology) -> None:
    """Refuse params whose lengths do not suit the network."""
    for name, expected, what in (
        ("initialWeights", topology.numWeights, "weights"),
        ("classWeight", topology.numClasses, "classes"),
    ):
        value = params._value(name)
        if value is not None and not isinstance(value, str) and len(value) != expected:
            raise InputError(
                f"{name} has {len(value)} values, but the network has {expected} {what}."
            )
    scoring.thresholds_of(params, topology)
    scoring.embedding_of(params, topology)


def is_untrained(params: PerceptronParams) -> bool:
    """Whether the model is to hold `initialWeights` to the last digit."""
    return params.getMaxIter() == 0 and params.isSet("initialWeights")


def source_for(params: PerceptronParams, df: DataFrame) -> Source:
    for one, other in _RIVALS:
        if params._given(one) and params._given(other) not in (None, False, ""):
            raise InputError(f"{one} and {other} are both set, but only one of them may be.")
    if params.getDropout() and params.getSolver() not in RULES:
        raise InputError(
            f"dropout is {params.getDropout()}, but solver {params.getSolver()!r} needs the same "
            "objective in each step. Use solver='adam'."
        )
    choice.check(params.getEngine(), Cluster(df.sparkSession))
    scoring.output_names(params, df)

    stacker, classes = DataStacker(params.getFeaturesCol()), None
    if params.getTopology() or params.getLayers():
        topology = topology_for(params, params.getLayers(), None)
        check_fits_network(params, topology)
        stacker.width, classes = topology.numFeatures, topology.numClasses
        stacker.expectation = "layers[0] is" if params.getLayers() else "the topology takes"
        scoring.check_declared_width(df, stacker)
    fraction, exact = params.getValidationFraction(), is_untrained(params)
    loader = Loader(
        stacker,
        params.getLabelCol(),
        params._value("weightCol") or None,
        classes,
        "float64" if exact else params.getDtype(),
        params.getStandardization() and not exact,
        fraction,
        params.getSeed() % 2**64 if fraction else 0,
    )
    return Source(df, loader, params.getValidationIndicatorCol(), bool(params.getCheckpointDir()))
