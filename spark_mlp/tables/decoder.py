"""The pipeline stage that turns a classifier's outputs back into the table's labels."""

from pyspark.ml import Transformer
from pyspark.ml.param import TypeConverters
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_mlp.engines.columns import find, is_vector
from spark_mlp.errors import InputError
from spark_mlp.ml.declaring import TEXT, Declared, Rule, Setting
from spark_mlp.ml.persistence import Persistent

_NAMES = Rule("a list of strings", TypeConverters.toListString)


class LabelDecoder(Transformer, Declared, Persistent):
    """Gives `prediction` and each `probability_<label>`, in place of the index and the vector."""

    labels = Setting("the name of each class, in the order of their indices", _NAMES)
    spellings = Setting("what to write as each class's prediction; unset, its name", _NAMES)
    labelType = Setting("the SQL type of the training label", TEXT, "string")
    predictionCol = Setting("the input column of class indices", TEXT, "prediction")
    probabilityCol = Setting(
        "the input column of probability vectors or arrays", TEXT, "probability"
    )
    prefix = Setting("what to put before the name of each output column", TEXT, "")
    dropCols = Setting("working columns of earlier stages, to remove", _NAMES, [])

    @property
    def outputCols(self) -> list[str]:
        """The prediction's column, then each class's. Spark would confuse `_a` with `_A`."""
        names, taken = ["prediction"], set()
        for label in self._value("labels"):
            name = f"probability_{label}"
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            names.append(name)
        return [self._value("prefix") + name for name in names]

    def _transform(self, dataset: DataFrame) -> DataFrame:
        inputs = {param: self._value(param) for param in ("predictionCol", "probabilityCol")}
        (index, _), (vector, field) = (find(dataset, name, param) for param, name in inputs.items())
        spent, outputs = [*inputs.values(), *self._value("dropCols")], self.outputCols
        kept = {name.lower() for name in dataset.columns if name not in spent}
        if clash := next((name for name in outputs if name.lower() in kept), None):
            raise InputError(
                f"The table already has a column {clash!r}. Give the new columns a prefix, "
                "as in --prefix new_."
            )
        names = F.array(*map(F.lit, self._value("spellings") or self._value("labels")))
        label = names[index.cast("int")].cast(self._value("labelType"))
        probabilities = F.unwrap_udt(vector)["values"] if is_vector(field.dataType) else vector
        values = [label, *(probabilities[place] for place in range(len(outputs) - 1))]
        decoded = dataset.withColumns(dict(zip(outputs, values)))
        return decoded.drop(*(name for name in spent if name not in outputs))
