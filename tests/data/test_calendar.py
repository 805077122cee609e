import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tables import as_matrix, prepare

from fastgbdt.data.calendar import CYCLES, DAY, calendar_part
from fastgbdt.data.reading import Reader
from fastgbdt.parallel.reducer import run_shards


@pytest.mark.parametrize("after_midnight", [0, 12_345_678_901, int(DAY) - 1])
def test_parts_agree_with_pandas_on_every_day_of_five_centuries(after_midnight):
    microseconds = np.arange(-100_000, 100_000) * int(DAY) + after_midnight
    times = pd.DatetimeIndex(microseconds.astype("M8[us]"))
    hour, *others = (calendar_part(part, microseconds.astype(np.float64)) for part in CYCLES)
    assert_allclose(hour, after_midnight / 3600e6)
    assert_array_equal(others, [times.day_of_week, times.day, times.month * 100 + times.day])


def parts(times, **options):
    return [each.calendar for each in prepare({"when": times}, calendar=True, **options)[0].features[1:]]


def test_only_parts_that_vary_and_come_round_are_kept():
    start, steps = np.datetime64("2024-01-01T00"), np.arange(100).astype("m8[h]")
    assert parts(start + steps[:20]) == []
    assert parts(start + steps) == ["hour"]
    assert parts(start + steps * 24) == ["weekday", "day of month"]
    assert parts(start + steps * 24 * 7) == ["day of month", "month and day"]
    assert parts(start + steps * 101) == list(CYCLES)
    assert parts(start + steps * 101, rows=np.arange(2, dtype=np.int32)) == ["hour"]
    assert parts(start + steps * 101, monotonic={0}) == []
    assert parts(steps * 101) == []


def test_every_way_of_reading_gives_the_same_parts():
    times = pd.Series(pd.date_range("1969-06-01", periods=200, freq="4321min", tz="Asia/Tokyo"))
    frame = pd.DataFrame({"when": times.mask(times.index % 9 == 0)})
    schema, features = prepare(frame, calendar=True)
    assert_array_equal(features[:, 2], frame["when"].dt.tz_convert("UTC").dt.day_of_week)
    reader = Reader(schema)
    assert_array_equal(as_matrix(reader.read(frame)), features)
    assert_array_equal(np.vstack([reader.read_row(row) for row in frame.to_dict("records")]), features)
    pieces = frame[:0], frame[:3], frame[3:]
    jobs = [lambda reducer, rows=rows: prepare(rows, reducer=reducer, calendar=True)[1] for rows in pieces]
    assert_array_equal(np.vstack(run_shards(jobs)), features)
