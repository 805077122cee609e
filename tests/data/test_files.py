"""The file reader gives the same table however a file is written, or names the cause."""

import datetime
import gzip
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from fastgbdt.data.files import dates, delimited, open_files
from fastgbdt.data.schema import Column

CLEAN = """\
code,city,size,count,day,open
007,Zürich,1.5,3,2024-01-31,true
7,"New
York",-0.25,,2024-02-01,false
012,,,10,,true
"""
EXPECTED = {
    "code": ["007", "7", "012"],
    "city": ["Zürich", "New\nYork", None],
    "size": [1.5, -0.25, None],
    "count": [3, None, 10],
    "day": [datetime.datetime(2024, 1, 31), datetime.datetime(2024, 2, 1), None],
    "open": [True, False, True],
}
ROWS = CLEAN.replace("New\nYork", "New@York")
VARIANTS = {
    "clean": ROWS,
    "decimal commas": ROWS.replace(",", ";").replace(".", ","),
    "semicolons": ROWS.replace(",", ";"),
    "tabs": ROWS.replace(",", "\t"),
    "bars": ROWS.replace(",", "|"),
    "byte-order mark": "\ufeff" + ROWS,
    "crlf": ROWS.replace("\n", "\r\n"),
    "cr": ROWS.replace("\n", "\r"),
    "no last line end": ROWS.rstrip(),
    "blank lines": "\n" + ROWS.replace("\n", "\n\n  \n"),
    "empty rows": ROWS.replace("\n", "\n,,,,,\n"),
    "title": "Shops, as of May\n\n" + ROWS,
    "padded title": "Shops,,,,,\n,,,,,\n" + ROWS,
    "title and empty columns": "Shops,,,,,,,,,,,,,\n" + ROWS.replace("\n", ",,,,,,,,\n"),
    "separator hint": "sep=;\n" + ROWS.replace(",", ";"),
    "trailing separators": ROWS.replace("\n", ",\n"),
    "row labels": "".join(f"{n or ''},{line}\n" for n, line in enumerate(ROWS.splitlines())),
    "row labels from R": "".join(f"{n or ''},{r}\n".lstrip(",") for n, r in enumerate(ROWS.splitlines())),
    "separators after rows only": ROWS.replace("\n", ",\n").replace(",\n", "\n", 1),
    "padding": ROWS.replace(",", " , ").replace(' "New@York" ', '"New@York "'),
    "spelt gaps": ROWS.replace(",,,10,,", ",NA,?,10,NULL,").replace(",,", ",#N/A,"),
    "quoted": "".join('"' + row.replace('"', "").replace(",", '","') + '"\n' for row in ROWS.splitlines()),
    "capitals": ROWS.replace("true", "TRUE").replace("false", "False"),
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1024)
    monkeypatch.setattr("fastgbdt.data.files.opened._BATCH_CELLS", 1)


def column(*values):
    return "x,y\n" + "".join(f"{value},1\n" for value in values)


@pytest.mark.parametrize("name", VARIANTS)
def test_every_way_of_writing_gives_the_same_table(name, write):
    assert open_files(write(VARIANTS[name].replace("@", "\n"))).read().to_pydict() == EXPECTED


@pytest.mark.parametrize("name", ["data.csv.gz", "data.csv", "[a]'.csv"])
def test_gzip_under_any_name(name, write):
    assert open_files(write(gzip.compress(CLEAN.encode()), name)).read().to_pydict() == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(encoding, write):
    path = write(CLEAN.encode(encoding))
    with pytest.raises(ValueError, match=r"data\.csv.*`encoding`"):
        open_files(path).read()
    assert open_files(path, encoding=encoding).read().to_pydict() == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("1,2.5\n3,4\n", "Add a header"),
        ("a,b,a\n1,2,3\n", "'a' is duplicated"),
        ("a,b\n1,2\n3\n4,5\n", "Row #3: Expected 2 columns"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "quote before 'y' is never closed"),
        ("a,b\nw,1\nx,2\ny,3\nTotal,6\n", "seems to sum the others"),
        (b"PK\x03\x04....", "workbook"),
        (b"ARROW1\0\0\xff", "Feather"),
        ('{"x":1,"y":2}\n{"x":3,"y":4}\n', "JSON"),
        (gzip.compress(CLEAN.encode())[:-20], "Truncated"),
        (column(*["a"] * 30_000).encode() + b"\xfc,1\n", "`encoding`"),
        (column(1, 2, "oops", 4), "'x' holds numbers, but row 3 of .* has 'oops'"),
        (column(*range(30), *["unknown"] * 30), "row 31 of .* has 'unknown'"),
        (column("2024-01-01", "2024-01-02", "soon"), "holds dates.*'soon'"),
        (column("01/02/2024", "03/04/2024"), "`date_format`"),
        (column("2024-01-01 10:00", "2024-01-01 10:00Z"), "with and without a zone"),
        (column("2024-02-30", "2024-02-28"), "row 1 of .* has '2024-02-30'"),
        (column('"1,200"', 900), "seems to hold numbers.*'1,200'"),
        (column("$5", "$7"), "seems to hold numbers"),
        (column("5%", "7%"), "seems to hold numbers"),
        (column("0.5-", "0.7"), "seems to hold numbers"),
        ("x;y\n1.234;1\n12.500;2\n", "`decimal`"),
        ("x;y\n1.23,5;1\n2,5;2\n3;4\n", "'1.23,5'"),
        ("x;y\n1,234;1.5\n", "seems to hold numbers"),
        ("x\ty\n1.234\t1,5\n", "seems to hold numbers"),
        (column("13/01/2024", "01/13/2024"), "`date_format`"),
        (column("13/01/24", "14/01/24"), "`date_format`"),
        (column("30/02/2024", "13/02/2024"), "'30/02/2024'"),
        (column("13/01/2024", "14/01/2024", "soon"), "holds dates.*'soon'"),
        ("a,b\n1,2,3\n1,4,5\n", "Expected 2 columns"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_what_would_be_misread_is_refused(content, cause, write):
    with pytest.raises(ValueError, match=cause) as caught:
        open_files(write(content)).read()
    assert "data.csv" in str(caught.value) or "zone" in cause


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        (column(1, "oops", -999, 4), {"missing": ["oops", "-999"]}, [1, None, None, 4]),
        (column(1, 2, "oops"), {"text": "x"}, ["1", "2", "oops"]),
        (column("None", "Some", "?"), {}, ["None", "Some", "?"]),
        (column("01.5", "02"), {}, [1.5, 2]),
        (column(2**53 + 1, 1), {}, [2**53 + 1, 1]),
        (
            column("-1 days +12:00:00", "2 days 06:00:00"),
            {},
            [datetime.timedelta(days) for days in (-0.5, 2.25)],
        ),
        (column("10:30:00"), {}, [datetime.timedelta(hours=10.5)]),
        (column("2024-01-01T01:00+01:00"), {}, [datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)]),
        (column("01/02/2024"), {"date_format": "%d/%m/%Y"}, [datetime.datetime(2024, 2, 1)]),
        ("x;y\n1.234;1\n", {"decimal": "."}, [1.234]),
        ("x y\n1 2\n", {"sep": " "}, [1]),
        ("x,y\n", {}, []),
        ("x;y\n1.234,5;1\n2.000;2\n", {}, [1234.5, 2000]),
        ('x,y\n"1,200",0.5\n"\u22121,000,000",1\n7,1\n', {}, [1200, -1e6, 7]),
        (column('"1,200"', 900), {"decimal": "."}, [1200, 900]),
        (column("1\xa0200", "1'300.5"), {}, [1200, 1300.5]),
        (column("2024-01-01 10:00:00 UTC"), {}, [datetime.datetime(2024, 1, 1, 10, tzinfo=datetime.UTC)]),
        (column(*range(10_000, 10_200), "02134"), {}, [*map(str, range(10_000, 10_200)), "02134"]),
    ],
)
def test_values(content, options, values, write):
    assert open_files(write(content), **options).read()["x"].to_pylist() == values


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("first", "last", "type"),
    [
        (1, 0.5, "double"),
        (1, "007", "string"),
        ("", "word", "string"),
        ("007", 0.5, "double"),
        (1, "", "int64"),
    ],
)
def test_types_come_from_the_whole_file(first, last, type, write):
    path = write(column(*[first] * 3000, last))
    batches = list(open_files(path).batches())
    assert len(batches) > 3
    assert {str(batch.schema.field("x").type) for batch in batches} == {type}
    assert open_files(path).read().equals(pa.Table.from_batches(batches))


@pytest.mark.usefixtures("small_batches")
def test_a_late_stray_word_is_found(write):
    with pytest.raises(ValueError, match="row 3,001 of"):
        open_files(write(column(*range(3000), "oops"))).read()


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("clock", ["", " %H:%M", " %I:%M:%S %p"])
@pytest.mark.parametrize("format", [*dates.FORMATS, "%B %d, %Y"])
def test_dates_that_fit_one_format_need_no_option(format, clock, write):
    # Only the last date shows which number is the day.
    times = [datetime.datetime(2024, 3, 1, 15 * bool(clock))] * 200 + [datetime.datetime(2024, 3, 13)]
    files = open_files(write(column(*(f'"{time:{format}{clock}}"' for time in times))))
    assert files.like([Column("x", "timestamp")]).read()["x"].to_pylist() == times
    assert files.read()["x"].to_pylist() == times


@pytest.mark.parametrize(
    ("value", "format"), [("01/02/2024", None), ("30/02/2024", "%d/%m/%Y"), ("13/02/24", "%d/%m/%Y")]
)
def test_a_model_s_dates_are_never_guessed(value, format, write):
    with pytest.raises(ValueError, match=f"'{value}'.*`date_format`"):
        open_files(write(column(value)), date_format=format).like([Column("x", "timestamp")]).read()


@pytest.mark.parametrize(
    ("values", "type", "doubt"),
    [
        ([*range(200), "05"], "int64", "read as numbers, though row 201 of .* has '05'"),
        ([10**19, 10**19 + 1], "double", "last digits are lost"),
        ([1, 2, "3+"] * 2, "string", "read as categories, since row 3 of"),
    ],
)
def test_a_doubtful_type_gets_a_warning(values, type, doubt, write):
    with pytest.warns(UserWarning, match=doubt):
        assert open_files(write(column(*values))).read()["x"].type == type


def test_rows_between_stray_quotes_get_a_warning(write):
    with pytest.warns(UserWarning, match="seems to hold whole rows"):
        assert len(open_files(write('x,y,z\n1,"a,1\n2,b,2\n3,c",3\n4,d,4\n')).read()) == 2


def test_an_empty_cell_is_a_category_if_the_model_has_it(write):
    files = open_files(write(column("", "a", "NA"))).like(
        [Column("x", "category", np.array(["", "a"], object))]
    )
    assert files.read()["x"].to_pylist() == ["", "a", None]


def test_no_rows_of_a_folder_are_lost_or_revived_silently(write, tmp_path):
    write({"x": [1], "__null_dask_index__": [0]}, "data/1.parquet.gzip"), write("", "data/2.csv.xz")
    write("Notes", "data/README")
    with pytest.warns(UserWarning, match=r"passed over.*2\.csv\.xz"):
        assert open_files(tmp_path / "data").read().to_pydict() == {"x": [1]}
    write("", "data/_delta_log/0.json")
    with pytest.raises(ValueError, match="Delta table"):
        open_files(tmp_path / "data")


def test_a_name_matches_in_another_case_only_where_that_is_certain(write):
    files = open_files(write("AGE,Unit Price,id,ID\n1,2,3,4\n"))
    assert files.match([Column("age"), Column("unit_price"), Column("ID")]) == ["AGE", "Unit Price", "ID"]
    for names in (["Id"], ["age", "Age"], ["age", "AGE"]):
        with pytest.raises(ValueError, match="There is no column"):
            files.match([Column(name) for name in names])


def test_text_is_read_as_a_model_has_it(write):
    columns = [
        Column("code", "category", np.array([" 8", "007", "NA"], object)),
        Column("flag"),
        Column("id", "category", np.array([2**53 + 1])),
    ]
    files = open_files(write(f"code,flag,id\n7,true,{2**53 + 1}\nNA,false,1\n 8,,1\nnull,true,1\n"))
    assert files.like(columns).read().to_pydict() == {
        "code": ["7", "NA", " 8", None],
        "flag": [1, 0, None, 1],
        "id": [2**53 + 1, 1, 1, 1],
    }
    with pytest.raises(ValueError, match=r"must hold numbers, but row 3 of .* has 'x'"):
        open_files(write(column(1, "NA", "x", 2))).like([Column("x")]).read()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fractional_categories_match_in_their_own_precision(dtype, write):
    categories = np.array([0.1, 0.25], dtype).astype(np.float64)
    files = open_files(write(column(0.1, 0.25))).like([Column("x", "category", categories)])
    assert files.read()["x"].to_pylist() == categories.tolist()


@pytest.mark.parametrize("content", ["x,y\n1,2\n,\n3,4\n", "x\n1\n\n3\n"])
def test_empty_rows_count_when_asked(content, write):
    files = open_files(write(content))
    assert files.read()["x"].to_pylist() == [1, 3]
    assert files.with_empty_rows().read()["x"].to_pylist() == [1, None, 3]
    assert (files.count_rows(), files.with_empty_rows().count_rows()) == (2, 3)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_folder_is_read_in_natural_order_with_its_keys(ending, write, tmp_path):
    for number, key in [(10, "2"), (2, "2"), (1, "10"), (3, "__HIVE_DEFAULT_PARTITION__")]:
        content = f"x\n{number}\n" if ending == "csv" else {"x": [number]}
        write(content, f"data/year={key}/city=a%20b/part-{number}.{ending}")
    write("", "data/_SUCCESS"), write("Notes", "data/README.md")
    files = pickle.loads(pickle.dumps(open_files(tmp_path / "data")))
    assert files.read().to_pydict() == {"x": [2, 10, 1, 3], "year": [2, 2, 10, None], "city": ["a b"] * 4}
    assert files.read(["year"]).num_rows == files.count_rows() == 4
    assert files.is_columnar == (ending == "parquet")


def test_parts_may_differ_in_order_and_width(write, tmp_path):
    write({"x": [1], "c": pa.array(["a"]).dictionary_encode()}, "data/1.parquet")
    write({"c": ["b"], "x": [0.5]}, "data/2.parquet")
    write({"c": [None], "x": [None]}, "data/3.parquet")
    assert open_files(tmp_path / "data").read().to_pydict() == {"x": [1, 0.5, None], "c": ["a", "b", None]}


@pytest.mark.parametrize("second", [{"z": [1]}, {"x": [1], "z": [1]}, {"x": ["a"]}, b"PAR1 cut short"])
def test_a_part_that_does_not_fit_is_named(second, write, tmp_path):
    write({"x": [1]}, "data/1.parquet"), write(second, "data/2.parquet")
    with pytest.raises(ValueError, match=r"2\.parquet"):
        open_files(tmp_path / "data").read()


@pytest.mark.parametrize("opener", [str, ds.dataset])
def test_a_file_that_changes_is_refused(opener, write):
    files = open_files(opener(write({"x": [1, 2]}, "data.parquet")))
    assert files.read()["x"].to_pylist() == [1, 2]
    write({"x": ["one", "two", "three"]}, "data.parquet")
    with pytest.raises(ValueError, match=r"data\.parquet: the file changed"):
        files.read()


def test_datasets_keep_their_filters(write):
    dataset = ds.dataset(write({"x": [1, 2, 3]}, "data.parquet"))
    assert open_files(dataset).is_columnar
    assert open_files(dataset.filter(ds.field("x") > 1)).read()["x"].to_pylist() == [2, 3]
    assert open_files(ds.dataset(pa.table({"x": [4]}))).read()["x"].to_pylist() == [4]


def test_batches_are_bounded_and_repeatable(write):
    files = open_files(write(column(*range(1000))))
    for _ in range(2):
        assert [len(batch) for batch in files.batches(["x"], 400)] == [400, 400, 200]


def test_a_misspelt_column_gets_a_suggestion(write):
    with pytest.raises(ValueError, match="Did you mean 'city'"):
        open_files(write(CLEAN)).read(["Citty"])
