from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_mlp.tables import cells
from spark_mlp.tables.sketch import Sketch, Sketcher
from spark_mlp.tables.vocabulary import Vocabulary


def column(*values):
    return cells.present(pa.array(values, pa.string()))


def days_since_1970(moment):
    return (moment - datetime(1970, 1, 1)).total_seconds() / 86400


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" 12.5 ", 12.5), ("12,5", 12.5), ("1,234.5", 1234.5), ("1.234,5", 1234.5),
        ("1\u00a0234,5", 1234.5), ("1 234 567", 1234567), ("1'234.5", 1234.5), ("\u22123", -3),
        ("(3.5)", -3.5), ("3.5-", -3.5), ("$1,200.00", 1200), ("12,50 €", 12.5), ("１２", 12),
        ("1.2E+03", 1200), ("+.5", 0.5), ("0,125", 0.125), ("12,34,567", 1234567),
    ],
)  # fmt: skip
@pytest.mark.parametrize("decimal", ["", ".", ","])
def test_a_number_with_one_reading_needs_no_convention(text, value, decimal):
    assert cells.numbers(column(text, None), decimal)[0] == value


@pytest.mark.parametrize(
    "text", ["NA", "?", "", "inf", "1e999", "about 3", "#DIV/0!", "1,2,3", "-"]
)
def test_what_is_no_number_is_nan(text):
    np.testing.assert_array_equal(cells.numbers(column(text, "2")), [np.nan, 2])


def test_the_decimal_mark_settles_a_number_with_two_readings():
    assert cells.numbers(column("1,234", "1.234"), ".").tolist() == [1234, 1.234]
    assert cells.numbers(column("1,234", "1.234"), ",").tolist() == [1.234, 1234]


@given(st.lists(st.integers(-(10**13), 10**13), min_size=1))
def test_grouped_numbers_read_back_in_either_convention(cents):
    english = [f"{amount / 100:,.2f}" for amount in cents]
    german = [text.translate(str.maketrans(",.", ".,")) for text in english]
    for spelled, mark in ((english, "."), (german, ",")):
        assert cells.conventions_of(column(*spelled)).decimal == mark
        assert cells.numbers(column(*spelled), mark).tolist() == [amount / 100 for amount in cents]


@given(
    st.lists(st.dates(date(1900, 1, 1), date(2200, 1, 1)), min_size=1, max_size=6),
    st.sampled_from(
        [
            ("%Y-%m-%d", "dmy"), ("%Y/%m/%d", "dmy"), ("%d/%m/%Y", "dmy"), ("%d.%m.%Y", "dmy"),
            ("%m/%d/%Y", "mdy"), ("%d %b %Y", "mdy"), ("%B %d, %Y", "dmy"), ("%d-%b-%Y", ""),
        ]
    ),
)  # fmt: skip
def test_dates_read_back_in_any_spelling(dates, spelling):
    form, order = spelling
    read = cells.days(column(*(day.strftime(form) for day in dates)), order)
    assert read.tolist() == [(day - date(1970, 1, 1)).days for day in dates]


def test_a_date_does_not_depend_on_its_neighbours():
    moments = {
        "13/01/2024": datetime(2024, 1, 13),
        "02/01/2024": datetime(2024, 2, 1),
        "2024-03-01T12:00:00+02:00": datetime(2024, 3, 1, 10),
        "2024-03-01 06:00": datetime(2024, 3, 1, 6),
        "3/4/2024 6:00 PM": datetime(2024, 3, 4, 18),
    }
    expected = [*map(days_since_1970, moments.values()), np.nan, np.nan]
    np.testing.assert_allclose(
        cells.days(column(*moments, "31/31/2024", "soon"), "mdy"), expected, 1e-12
    )


def test_spellings_of_a_category_match_but_short_codes_keep_their_case():
    vocabulary = Vocabulary(["New York", "Zoë", "a", "A", "1", "007", "UK"])
    spellings = ["NEW\u00a0 york", "Zoe\u0308", "a", "A", "1.0", "7", "uk", "Paris", "NA"]
    assert vocabulary.places(column(*spellings)).tolist() == [0, 1, 2, 3, 4, 5, 6, -1, -2]


def test_a_sketch_stays_bounded_and_keeps_common_values_and_quantiles():
    rng, sketcher = np.random.default_rng(0), Sketcher(2000)
    values = np.where(rng.random(200_000) < 0.3, 0, rng.exponential(size=200_000))
    for batch in np.split(values, 40):
        sketcher.add(Sketch.of(pa.array(batch).cast(pa.string())))
    sketch = sketcher.result()
    kept = cells.numbers(sketch.values)
    assert len(kept) == 2000 and not sketch.exact
    assert sketch.rows[kept == 0].tolist() == [(values == 0).sum()]
    assert sketch.rows[kept > 1].sum() == pytest.approx((values > 1).sum(), rel=0.1)
