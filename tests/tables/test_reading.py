import csv
import gzip
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spark_mlp import InputError, read_table
from spark_mlp.tables.scanning import collect

HEADER = ["zip", "name", "amount"]
ROWS = [["00123", 'Ann "A", Jr', "1.5"], ["00124", "Zoë", "2.5"], ["00125", "Eve", "-3"]]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


CLEAN = as_csv([HEADER, *ROWS])


def contents(df):
    return [df.columns, *map(list, collect(df))]


@pytest.fixture
def read(spark, tmp_path):
    def read(content, name="table.csv", **options):
        (path := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return contents(read_table(spark, path, **options))

    return read


SAVED = {
    "clean": CLEAN,
    "semicolons": as_csv([HEADER, *ROWS], delimiter=";"),
    "tabs": as_csv([HEADER, *ROWS], delimiter="\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "all quoted": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "backslashes": CLEAN.replace('""', '\\"'),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title": "Sales, by town\n\n" + CLEAN,
    "padded title": "Sales,,\nExported,2024-01-02,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "padded names": CLEAN.replace("zip,name", " zip ,name "),
    "concatenated": as_csv([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, way):
    assert read(SAVED[way]) == [HEADER, *ROWS]


@pytest.mark.parametrize("name", ["t.csv.gz", "T.CSV", "no ending", "data[1] 100%.csv"])
def test_any_file_name_is_read(read, name):
    content = gzip.compress(CLEAN.encode()) if name.endswith("gz") else CLEAN
    assert read(content, name) == [HEADER, *ROWS]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == [HEADER, *ROWS]


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("ab ,;\"'\n\té", min_size=1, max_size=8), min_size=3, max_size=6))
def test_what_pythons_csv_module_writes_is_read_back(read, texts):
    rows = [[str(n), text, "x", str(n * 1.5)] for n, text in enumerate(texts)]
    table = [["n", "text", "kind", "size"], *rows]
    assert read(as_csv(table)) == table


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2.5,a\n2,3.5,b\n3,4.5,a\n", "--no-header"),
        ("red,small\nblue,big\nred,big\nblue,small\n", "--no-header"),
        ("a,b,c\nkg,cm,\n1,2,x\n2,3,y\n3,4,x\n4,5,y\n", "Line 2 .* units"),
        ("a,b,c\nx,2,3\ny,3,4\nTotal,5,7\n", "Line 4 .* totals"),
        ("a,b,c\n1,2,3,4\n2,3,4,5\n3,4,5,6\n", "3 names, but the rows have 4"),
        ("a,A,c\n1,2,3\n", "two columns named"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 .* never closed"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", r"\[4,5\] of table.csv does not have 3 cells"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", r"\[4,5,6,7\] of table.csv does not have 3 cells"),
        ("", "no rows|no data"),
    ],
)
def test_a_doubtful_file_gets_a_message(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_file_without_a_header_keeps_its_first_row(read):
    assert read(as_csv(ROWS), header=False) == [["_c0", "_c1", "_c2"], *ROWS]


def test_a_line_break_beyond_the_sample_is_an_error_until_multiline_is_set(read):
    table = [["n", "text"], *([str(n), "plain"] for n in range(1100)), ["0", "two\nlines"]]
    with pytest.raises(InputError, match="--multiline"):
        read(as_csv(table))
    assert read(as_csv(table), multiline=True) == table


def test_an_ordinary_file_is_split_among_tasks(spark, tmp_path):
    (path := tmp_path / "t.csv").write_text("Title\nn,text\n" + '1,"a, b"\n' * 3000)
    spark.conf.set("spark.sql.files.maxPartitionBytes", 10_000)
    try:
        assert len(sizes := read_table(spark, path).rdd.glom().map(len).collect()) == 3
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert sum(sizes) == 3000


def test_the_files_of_a_folder_are_matched_by_column_name(spark, tmp_path):
    (tmp_path / "a.csv").write_text("")
    (tmp_path / "b.csv").write_text(as_csv([HEADER, ROWS[0]]))
    (tmp_path / "c d.csv").write_text(as_csv(row[::-1] for row in [HEADER, ROWS[1]]))
    (tmp_path / "later").mkdir()
    (tmp_path / "later" / "e.csv").write_text(as_csv([HEADER, ROWS[2]]))
    assert sorted(contents(read_table(spark, tmp_path))) == [*ROWS, HEADER]
    assert sorted(contents(read_table(spark, tmp_path / "*.csv"))) == [*ROWS[:2], HEADER]
    (tmp_path / "f.csv").write_text("zip,town,amount\n1,x,2\n")
    with pytest.raises(InputError, match="f.csv.* differ in the column 'name'"):
        read_table(spark, tmp_path)


def test_partition_folders_add_their_column(spark, tmp_path):
    for town, header in (("a", "x,y\n1,2\n"), ("b", "y,x\n4,3\n")):
        (tmp_path / f"town={town}").mkdir()
        (tmp_path / f"town={town}" / "part.csv").write_text(header)
    expected = [["x", "y", "town"], ["1", "2", "a"], ["3", "4", "b"]]
    assert contents(read_table(spark, tmp_path)) == expected


def test_typed_formats_and_catalog_tables_keep_their_types(spark, tmp_path, read):
    df, expected = spark.sql("SELECT 1L AS a, 'x' AS b"), [["a", "b"], [1, "x"]]
    for form in ("parquet", "orc"):
        df.write.format(form).save(str(tmp_path / form))
        assert contents(read_table(spark, tmp_path / form)) == expected
    df.createOrReplaceTempView("in_the_catalog")
    assert contents(read_table(spark, "in_the_catalog")) == expected
    assert read(json.dumps({"a": 1, "b": "x"}) + "\n\n", "lines.txt") == expected
    assert read("-1 1:0.5 3:2\n", "sparse.txt")[1][1].toArray().tolist() == [0.5, 0, 2]
    with pytest.raises(InputError, match="cannot be read as json"):
        read('{"a": 1}\n{"a": \n', "broken.jsonl")


def test_a_wrong_path_or_option_gets_a_near_match(spark, tmp_path):
    (tmp_path / "sales.csv").write_text(CLEAN)
    with pytest.raises(InputError, match="Did you mean 'sales.csv'"):
        read_table(spark, tmp_path / "sale.csv")
    with pytest.raises(InputError, match="Did you mean 'delimiter'"):
        read_table(spark, tmp_path / "sales.csv", delimeter=";")
