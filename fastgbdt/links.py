"""Links turn raw scores, shaped (rows, outputs), into predictions or probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _math


@dataclass(frozen=True, slots=True)  # each prediction reads these, and slots are quickest
class Link:
    """``apply`` returns one row for each row of raw scores. What its columns hold depends on ``kind``.

    "values": one prediction an output. "classes": one probability a class, summing to 1, so a single logit
    gives two columns. "labels": for each output, the probability that its label applies.
    """

    name: str
    kind: Literal["values", "classes", "labels"]
    apply: Callable[[NDArray[np.float64]], NDArray[np.float64]]

    def __reduce__(self) -> tuple[Callable[[str], Link], tuple[str]]:
        return get_link, (self.name,)


IDENTITY = Link("identity", "values", lambda raw: raw)
LOG = Link("log", "values", _math.exp)
SORT = Link("sort", "values", np.sort)
PROBABILITY = Link("probability", "values", _math.sigmoid)
LOGIT = Link("logit", "classes", _math.sigmoid_pairs)
HALF_LOGIT = Link("half_logit", "classes", lambda raw: _math.sigmoid_pairs(raw + raw))
SOFTMAX = Link("softmax", "classes", _math.softmax)
INDEPENDENT_LOGITS = Link("independent_logits", "labels", _math.sigmoid)

LINKS = {
    link.name: link
    for link in (IDENTITY, LOG, SORT, PROBABILITY, LOGIT, HALF_LOGIT, SOFTMAX, INDEPENDENT_LOGITS)
}


def get_link(name: str) -> Link:
    if not isinstance(name, str) or name not in LINKS:
        raise ValueError(f"There is no link named {name!r}. The links are {', '.join(LINKS)}.")
    return LINKS[name]
