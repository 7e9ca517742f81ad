import json
from dataclasses import asdict

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

from spark_mlp.tables import cells
from spark_mlp.tables.cells import Conventions
from spark_mlp.tables.choosing import Profile, infer, treat
from spark_mlp.tables.sketch import Sketch
from spark_mlp.tables.treatments import KINDS

CELLS = st.lists(
    st.one_of(
        st.none(),
        st.sampled_from(["", "NA", "yes", "No", "1,5", "3 kg", "007", "1/2/24", "2024-13-45"]),
        st.floats(-1e30, 1e30).map(str),
        st.datetimes().map(str),
        st.text(max_size=5),
    ),
    max_size=30,
)


def profile_of(values):
    return Profile("x", Sketch.of(pa.array(values, pa.string())), Conventions(".", "dmy"))


def encoded(treatment, values):
    block, _ = treatment.encode(cells.present(pa.array(values, pa.string())), Conventions())
    return block.toarray() if sparse.issparse(block) else block


@settings(max_examples=200)
@given(
    CELLS,
    CELLS,
    st.sampled_from([None, "number", "date", "boolean", "category"]),
    st.sampled_from([None, 1, 8]),
)
def test_any_cells_give_finite_features_that_survive_saving(training, new, kind, bins):
    profile = profile_of(training)
    kind = kind or infer(profile)[0]
    if kind != "ignore" and (treatment := treat(profile, kind, 5, bins)).width:
        features = encoded(treatment, rows := [*new, *training])
        assert features.shape == (len(rows), treatment.width) and np.isfinite(features).all()
        saved = json.loads(json.dumps(asdict(treatment), allow_nan=False))
        np.testing.assert_array_equal(encoded(KINDS[treatment.kind](**saved), rows), features)


def test_the_rank_is_scipys():
    values = np.random.default_rng(0).integers(0, 15, 200) ** 3
    text = list(map(str, values))
    ranks = encoded(treat(profile_of(text), "number", 5, None), text)[:, 1]
    np.testing.assert_allclose(ranks, (stats.rankdata(values) - 0.5) / 200)


def test_a_common_value_does_not_use_up_the_bins():
    text = ["0"] * 900 + [str(n) for n in range(1, 91)]
    np.testing.assert_allclose(
        treat(profile_of(text), "number", 5, 4).knots, [0, 30, 60, 90], atol=1
    )
