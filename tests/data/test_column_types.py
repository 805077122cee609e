"""Every way of holding the same values must train and predict alike."""

import datetime as dt
import enum
import itertools
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from tables import as_matrix, prepare, reread

from fastgbdt.data.reading import Reader

NAN = np.nan
PARIS = ZoneInfo("Europe/Paris")


def in_pandas(values, dtype=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def in_polars(values, dtype=None):
    return pl.DataFrame({"x": pl.Series(values, dtype=dtype)})


def in_arrow(values, dtype=None):
    if dtype == pa.float16():  # an old pyarrow makes these only by a cast
        values = pa.array(values).cast(dtype)
    array = values if isinstance(values, pa.Array) else pa.array(values, dtype)
    return pa.table({"x": pa.chunked_array([array[:1], array[1:1], array[1:]])})


def everywhere(values, pandas=(), polars=(), arrow=(), numpy=()):
    """One column in each container, and in each of the given types."""
    yield from (in_pandas(values, dtype) for dtype in (object, *pandas, *map(pd.ArrowDtype, arrow)))
    yield from (in_polars(values, dtype) for dtype in polars)
    yield from (in_arrow(values, dtype) for dtype in arrow)
    yield from (np.array(values, dtype)[:, None] for dtype in (object, *numpy))
    yield from ([[value] for value in values], {"x": values}, [{"x": value} for value in values])


class Plan(enum.Enum):
    A = "a"
    B = "b"


TEXT = ["b", None, "a", "é 名", "", "b"]
STAMPS = [dt.datetime(2024, 3, 1, 12, 30, 5), None, dt.datetime(1931, 1, 2, 3)]
MICROSECONDS = [1709296205e6, NAN, -1230670800e6]
ZONED = [stamp and stamp.replace(tzinfo=dt.UTC).astimezone(PARIS) for stamp in STAMPS]
LARGE = [2**60 + 1, None, 2**60, -5]
UNITS = ("s", "ms", "us", "ns")

# For each: its kind, the numbers or codes it must become, and its forms.
FAMILIES = {
    "text": (
        "category",
        [2, NAN, 1, 3, 0, 2],
        [
            *everywhere(
                TEXT,
                pandas=["str", "string[python]", "string[pyarrow]", "category"],
                polars=[pl.String, pl.Categorical, pl.Enum(["é 名", "unused", "b", "", "a"])],
                arrow=[
                    pa.string(),
                    pa.large_string(),
                    pa.string_view(),
                    pa.dictionary(pa.int8(), pa.string()),
                ],
                numpy=[np.dtypes.StringDType(na_object=None)],
            ),
            in_pandas(TEXT, pd.CategoricalDtype([*"zyxwvutsrb", "é 名", "", "a"], ordered=True)),
            in_pandas([Plan.B, pd.NA, Plan.A, np.str_("é 名"), "", "b"], object),
            in_pandas(["b", NAN, *TEXT[2:]], object),
            in_arrow(pa.DictionaryArray.from_arrays([0, 1, 2, 3, 4, 5], TEXT)),
            pa.table(
                {"x": pa.chunked_array([pa.array(part).dictionary_encode() for part in (TEXT[:3], TEXT[3:])])}
            ),
            in_arrow(pa.DictionaryArray.from_arrays([0, 1, 2, 3, 4, 5], pa.array(TEXT, pa.string_view()))),
            np.ma.array(list(map(str, TEXT)), mask=[0, 1, 0, 0, 0, 0])[:, None],
        ],
    ),
    "floats": (
        "number",
        [0.5, NAN, -2, np.inf],
        [
            *everywhere(
                [0.5, None, -2.0, np.inf],
                pandas=["f8", "f4", "f2", "Float64", "Float32"],
                polars=[pl.Float64, pl.Float32],
                arrow=[pa.float64(), pa.float32(), pa.float16()],
                numpy=["f8", ">f4", "g"],
            ),
            in_polars([0.5, NAN, -2.0, np.inf]),
            in_pandas([0.5, NAN, -2, np.inf], pd.SparseDtype("f8")),
            *(in_pandas([np.float16(0.5), gap, -2, np.inf], object) for gap in (pd.NA, pd.NaT, np.ma.masked)),
            np.ma.array([0.5, 7, -2, np.inf], mask=[0, 1, 0, 0])[:, None],
            np.array([(0.5,), (NAN,), (-2,), (np.inf,)], [("x", ">f8")]),
        ],
    ),
    "integers": (
        "number",
        [2**31 - 1, NAN, 0],
        [
            *everywhere(
                [2**31 - 1, None, 0],
                pandas=["Int32", "Int64", "UInt64"],
                polars=[pl.Int32, pl.UInt64, pl.Int128],
                arrow=[pa.int32(), pa.uint64(), pa.decimal128(38, 0)],
            ),
            np.ma.array([2**31 - 1, 7, 0], "i4", mask=[0, 1, 0])[:, None],
        ],
    ),
    "booleans": (
        "number",
        [1, NAN, 0],
        [*everywhere([True, None, False], pandas=["boolean"], polars=[pl.Boolean], arrow=[pa.bool_()])],
    ),
    "decimals": (
        "number",
        [0.1, NAN, 1234.57],
        [
            *everywhere(
                [Decimal("0.10"), None, Decimal("1234.57")],
                polars=[pl.Decimal(10, 2)],
                arrow=[pa.decimal128(10, 2), pa.decimal256(50, 30), pa.decimal64(10, 2)],
            )
        ],
    ),
    "decimals of negative scale": (
        "number",
        [1200, NAN, -300],
        [*everywhere([Decimal("12e2"), None, Decimal("-3e2")], arrow=[pa.decimal128(5, -2)])],
    ),
    "decimals of more scale than precision": (
        "number",
        [0.00012, NAN, -0.00003],
        [in_arrow(pa.array([Decimal(12), None, Decimal(-3)], pa.decimal128(3, 0)).view(pa.decimal128(3, 5)))],
    ),
    "timestamps": (
        "timestamp",
        MICROSECONDS,
        [
            *everywhere(
                STAMPS,
                pandas=[f"M8[{unit}]" for unit in UNITS] + ["category", "period[s]"],
                polars=[pl.Datetime(unit) for unit in UNITS[1:]],
                arrow=[pa.timestamp(unit) for unit in UNITS],
                numpy=["M8[s]", "M8[ns]", ">M8[us]"],
            ),
            [{"x": pd.Timestamp(stamp)} for stamp in STAMPS],
            [{"x": np.datetime64(stamp, "ns")} for stamp in STAMPS],
        ],
    ),
    "zoned timestamps": (
        "zoned timestamp",
        MICROSECONDS,
        [
            *everywhere(
                [stamp and stamp.astimezone(dt.UTC) for stamp in ZONED],
                pandas=["datetime64[ns, UTC]", "datetime64[s, Asia/Tokyo]"],
                polars=[pl.Datetime("ms", "UTC"), pl.Datetime("ns", "Asia/Tokyo")],
                arrow=[pa.timestamp("s", "UTC"), pa.timestamp("ns", "+05:30")],
            ),
            *everywhere(ZONED),
        ],
    ),
    "dates": (
        "timestamp",
        [86400e6, NAN, -86400e6],
        [
            *everywhere(
                [dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)],
                pandas=["M8[ns]"],
                polars=[pl.Date],
                arrow=[pa.date32(), pa.date64()],
                numpy=["M8[D]"],
            )
        ],
    ),
    "durations": (
        "duration",
        [90e6, NAN, -86400e6],
        [
            *everywhere(
                [dt.timedelta(seconds=90), None, dt.timedelta(days=-1)],
                pandas=["m8[s]", "m8[ns]"],
                polars=[pl.Duration("ms"), pl.Duration("ns")],
                arrow=[pa.duration("s"), pa.duration("ns")],
                numpy=["m8[s]"],
            )
        ],
    ),
    "times of day": (
        "duration",
        [3600e6, NAN, 5],
        [*everywhere([dt.time(1), None, dt.time(0, 0, 0, 5)], polars=[pl.Time], arrow=[pa.time64("us")])],
    ),
}
FORMS = [(family, number) for family, (_, _, forms) in FAMILIES.items() for number in range(len(forms))]


@pytest.mark.parametrize(("family", "number"), FORMS)
def test_every_form_gives_the_same_features(family, number):
    kind, expected, forms = FAMILIES[family]
    schema, features = prepare(forms[number])
    assert schema.columns[0].kind == kind
    assert_array_equal(features[:, 0], expected)
    assert_array_equal(reread(forms[0], forms[number])[:, 0], expected)


@pytest.mark.parametrize(("family", "number"), FORMS)
def test_one_missing_row_and_no_rows_are_read_in_every_form(family, number):
    forms = FAMILIES[family][2]
    form = forms[number]
    for rows, expected in ((slice(1, 2), [NAN]), (slice(0, 0), [])):
        part = {"x": form["x"][rows]} if isinstance(form, dict) else form[rows]
        if len(part) or not isinstance(part, list):
            assert_array_equal(reread(forms[0], part)[:, 0], expected)


@pytest.mark.parametrize("last", ["z", None])
def test_arrow_chunks_whose_dictionaries_outgrow_their_codes_or_hold_a_null(last):
    parts = [[f"{letter}{number}" for number in range(99)] + [last] for letter in "ab"]
    chunks = [pa.DictionaryArray.from_arrays(np.arange(100, dtype=np.int8), part) for part in parts]
    plain = {"x": (parts[0] + parts[1]) * 20}
    assert_array_equal(reread(plain, pa.table({"x": pa.chunked_array(chunks * 20)})), prepare(plain)[1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [in_pandas, in_polars, in_arrow])
def test_a_narwhals_frame_is_read_as_the_frame_within_it(make):
    for frame in (make(TEXT), make([0.5, 2.0])):
        assert_array_equal(reread(frame, nw.from_native(frame)), prepare(frame)[1])


def test_different_kinds_are_refused_by_name():
    kinds = ["text", "floats", "timestamps", "zoned timestamps", "durations"]
    for trained, given in itertools.permutations(kinds, 2):
        reader = Reader(prepare(FAMILIES[trained][2][0])[0])
        for form in FAMILIES[given][2]:
            with pytest.raises(TypeError, match=r"Column 'x' holds .* but in training it held"):
                reader.read(form)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_column_with_no_values_takes_any_type(family):
    empty = [
        in_pandas([NAN] * 2),
        in_pandas([None] * 2, "str"),
        in_pandas([pd.NaT] * 2),
        in_polars([None] * 2),
    ]
    empty += [in_arrow([None] * 2, dtype) for dtype in (pa.null(), pa.binary(), pa.list_(pa.int8()))]
    empty += [in_pandas([None] * 2, "category"), np.full((2, 1), NAN), in_polars([None] * 2, pl.Categorical)]
    full = FAMILIES[family][2][0]
    for form in empty:
        assert np.isnan(reread(full, form)).all()
        assert np.isnan(reread(form, full)).all()


@pytest.mark.parametrize(
    "form",
    [
        *everywhere(
            LARGE,
            pandas=["Int64"],
            polars=[pl.Int64, pl.Int128],
            arrow=[pa.int64(), pa.decimal128(38, 0), pa.dictionary(pa.int8(), pa.int64())],
        ),
        in_pandas(pd.array(LARGE, "Int64"), "category"),
        in_pandas([2**60 + 1, NAN, 2.0**60, -5.0], object),
        np.ma.array([2**60 + 1, 0, 2**60, -5], mask=[0, 1, 0, 0])[:, None],
    ],
)
def test_large_integer_categories_stay_apart(form):
    assert_array_equal(prepare(form, marked=[0])[1][:, 0], [2, NAN, 1, 0])
    assert_array_equal(reread({"x": [2**60, 2**60 + 2, -5]}, form, [0])[:, 0], [NAN, NAN, 1, 0])


def test_large_integers_stay_exact_beside_floats():
    frame = pd.DataFrame({"id": [2**60 + 1, 2**60], "size": [0.5, 1.5]})
    for X in (frame, frame.astype(object).to_numpy().tolist()):
        assert_array_equal(prepare(X, marked=[0])[1], [[1, 0.5], [0, 1.5]])


def test_numeric_categories_match_exactly_across_types():
    values = [0, 3, -1, 0.5, 255, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1, -(2**63), 1e30, np.inf]
    arrays = [np.array([[-0.0]]), np.array([[True], [False]])]
    for dtype in map(np.dtype, ["i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8"]):
        limits = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(dtype)
        held = [value for value in values if limits.min.real <= np.longdouble(value) <= limits.max.real]
        arrays.append(np.array(held + [np.inf] * (dtype.kind == "f"), dtype)[:, None])
    for training, new in itertools.product(arrays, repeat=2):
        codes = {value: code for code, value in enumerate(sorted(set(training[:, 0].tolist())))}
        expected = [codes.get(value, NAN) for value in new[:, 0].tolist()]
        assert_array_equal(reread(training, new, [0])[:, 0], expected)
        assert_array_equal(reread(training, [{0: value} for value in new[:, 0]], [0])[:, 0], expected)


def test_nanoseconds_agree_between_columns_and_single_values():
    stamps = pd.to_datetime([1, -1, 1_700_000_000_123_456_789], unit="ns")
    for frame in (
        in_pandas(stamps),
        in_pandas(stamps - pd.Timestamp(0)),
        in_pandas(stamps.tz_localize(PARIS)),
    ):
        schema, features = prepare(frame)
        assert len(np.unique(features)) == 3
        assert_array_equal(as_matrix(Reader(schema).read(frame.to_dict("records"))), features)


def test_intervals_and_uuids_are_categories():
    ids = [uuid.UUID(int=number) for number in (7, 3, 7)]
    frame = pd.DataFrame({"band": pd.cut([1, 8, 2], [0, 5, 10]), "id": ids})
    assert_array_equal(prepare(frame)[1], [[0, 1], [1, 0], [0, 1]])
    assert_array_equal(reread(frame, frame.to_dict("records")), [[0, 1], [1, 0], [0, 1]])


@pytest.mark.parametrize(
    "form",
    [
        *(in_pandas([value] * 2, object) for value in ([1], {"a": 1}, b"a", 1j, np.ones(2), object())),
        *(in_polars([value] * 2) for value in ([1], {"a": 1}, b"a")),
        *(in_arrow([value] * 2) for value in ([1], {"a": 1}, b"a")),
        in_pandas([b"a"], "category"),
        in_pandas([1j]),
        in_pandas(["a", 1], object),
        in_pandas(["a", 1], "category"),
        in_pandas([STAMPS[0], ZONED[0]], object),
        in_pandas([10**400], object),
        np.array([(b"a",)], [("x", "S1")]),
        np.zeros(2, [("x", "f8", 2)]),
        [{"x": [1, 2]}],
    ],
)
def test_nested_binary_complex_and_mixed_values_are_refused_by_name(form):
    with pytest.raises((TypeError, ValueError), match="Column 'x'"):
        prepare(form)
    with pytest.raises((TypeError, ValueError), match="Column 'x'"):
        reread({"x": [1.0]}, form)
