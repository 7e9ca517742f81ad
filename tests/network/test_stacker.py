"""Arrow columns to matrices."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from spark_mlp.errors import InputError
from spark_mlp.graph.plan import dense
from spark_mlp.network import DataStacker


def column(rows, width=3):
    """The parts of a vector column. A list is a dense row, and a dict a sparse one."""
    values = [list(row.values()) if isinstance(row, dict) else row for row in rows]
    return (
        pa.array(values, pa.list_(pa.float64())),
        pa.array([width if isinstance(row, dict) else -1 for row in rows], pa.int32()),
        pa.array(
            [list(row) if isinstance(row, dict) else [] for row in rows], pa.list_(pa.int32())
        ),
    )


def test_dense_rows_are_a_view_of_the_arrow_data():
    parts, stacker = column([[1, 2, 3], [4, 5, 6]]), DataStacker()
    matrix = stacker.stack(*parts)
    assert matrix.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert np.shares_memory(matrix, parts[0].values.to_numpy())
    assert stacker.width == 3


def test_sparse_rows_stay_sparse():
    matrix = DataStacker().stack(*column([{7: 2.0}, {}], width=1_000_000))
    assert sparse.issparse(matrix)
    assert (matrix.shape, matrix.nnz, matrix[0, 7]) == ((2, 1_000_000), 1, 2)


@pytest.mark.parametrize("container", [pa.list_, pa.large_list])
@pytest.mark.parametrize("element", [pa.int8(), pa.int64(), pa.float32()])
def test_arrays_of_any_numbers_become_float64(container, element):
    matrix = DataStacker().stack(pa.array([[1, 2], [3, 4]], container(element)))
    assert (matrix.dtype, matrix.tolist()) == (np.float64, [[1, 2], [3, 4]])


numbers = st.floats(-1e100, 1e100)
good_rows = st.lists(numbers, min_size=3, max_size=3) | st.dictionaries(
    st.integers(0, 2), numbers
).map(lambda row: dict(sorted(row.items())))
BAD_ROWS = [None, [], [1, 2], [1, None, 3], [1, 2, np.nan], {0: np.inf}, [1e101, 0, 0]]


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(good_rows | st.sampled_from(BAD_ROWS), max_size=8), st.integers(0, 2))
def test_any_slice_of_mixed_rows_stacks_and_masks_the_bad_ones(rows, start):
    parts, rows = [part[start:] for part in column(rows)], rows[start:]
    usable = [row not in BAD_ROWS for row in rows]
    expected = [
        [row.get(i, 0) for i in range(3)] if isinstance(row, dict) else row
        for row in rows
        if row not in BAD_ROWS
    ]
    matrix, mask = DataStacker(width=3).stack_valid(*parts)
    assert matrix.shape == (len(expected), 3)
    assert dense(matrix).tolist() == expected
    assert mask is None if all(usable) else mask.tolist() == usable


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (None, "has a null row"),
        ([1, 2], "has 2 values per row, but its first row has 3"),
        ([1, None, 3], "holds the value NaN or null"),
        ({1: np.nan}, "holds the value NaN or null"),
        ([1, 2, -np.inf], "holds the value -inf"),
        ([1e200, 2, 3], r"holds the value 1e\+200"),
        ({3: 1.0}, "has a sparse vector whose indices do not fit"),
        ({-1: 1.0}, "has a sparse vector whose indices do not fit"),
    ],
)
def test_a_bad_row_is_refused_with_the_column_and_the_value(row, message):
    with pytest.raises(InputError, match=f"Column 'my col' {message}"):
        DataStacker("my col").stack(*column([[1, 2, 3], row]))


def test_a_wrong_width_names_where_the_right_one_comes_from():
    with pytest.raises(InputError, match=r"has 5 values per row, but layers\[0\] is 4\."):
        DataStacker("features", 4, "layers[0] is").stack(*column([{0: 1.0}], width=5))


@pytest.mark.parametrize("width", [0, 2**30])
def test_an_impossible_width_is_refused(width):
    with pytest.raises(InputError, match=f"has {width:,} values per row, but must have 1 to"):
        DataStacker().stack(*column([{}], width))


def test_the_first_row_that_is_not_null_sets_the_width():
    matrix, mask = DataStacker().stack_valid(*column([None, [1, 2]]))
    assert (matrix.tolist(), mask.tolist()) == ([[1, 2]], [False, True])
