"""Where a timestamp falls in the day, the week, the month and the year. A zoned one is taken in UTC."""

from collections.abc import Callable
from typing import Any

import numpy as np

DAY = 86_400e6  # in microseconds
# Each part, and the days after which it repeats.
CYCLES = {"hour": 1, "weekday": 7, "day of month": 31, "month and day": 366}
_EPOCH = 719_468  # the days from 1 March of the year 0 to 1 January 1970


def calendar_part(part: str, microseconds: Any, floor: Callable[[Any], Any] = np.floor) -> Any:
    """The hour with its fraction, the weekday from 0 for Monday, the day from 1, or 100 * month + day.

    This takes only arithmetic and ``floor``, so that numbers, arrays and an ONNX graph give the same bits.
    """

    def remainder(number: Any, divisor: int) -> Any:
        return number - floor(number / divisor) * divisor

    days = floor(microseconds / DAY)
    if part == "hour":
        return (microseconds - days * DAY) / (DAY / 24)
    if part == "weekday":
        return remainder(days + 3, 7)
    # With years that start in March, a leap day comes last. Then, rounded to whole days, each century is a
    # quarter of 146,097 days, each year in it a quarter of 1,461, and each month a fifth of 153.
    in_century = floor(remainder((days + _EPOCH) * 4 + 3, 146_097) / 4)
    fifths = floor(remainder(in_century * 4 + 3, 1461) / 4) * 5 + 2
    day = floor(remainder(fifths, 153) / 5) + 1
    if part == "day of month":
        return day
    return (remainder(floor(fifths / 153) + 2, 12) + 1) * 100 + day
