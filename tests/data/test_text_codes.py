import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastgbdt._categories import encode_text


class Shouting(str):
    """Equality and hashing that a subclass overrides play no part."""

    def __eq__(self, other):
        return True

    def __hash__(self):
        return 0


# The same bytes in characters of one, two and four bytes; and long texts that differ in one place.
WORDS = ["", "\0", "\0\0", "a", "a\0", "\x01\x01", "\u0101", "\x01\x01\x01\0", "\U00010101", "\ud800", "é"]
WORDS += [
    "x" * place + "y" + "x" * (length - place) for length in (6, 7, 8, 16, 300) for place in range(length)
]


def fresh_objects(n_rows):
    random = np.random.default_rng(n_rows)
    makers = [str, lambda word: "".join(list(word)), Shouting, lambda word: None, len]
    choices = zip(random.integers(len(makers), size=n_rows), random.permutation(n_rows), strict=True)
    return np.array([makers[maker](WORDS[word % len(WORDS)]) for maker, word in choices], object)


def unaligned(objects):
    records = np.zeros(len(objects), [("flag", "u1"), ("text", object)])
    records["text"] = objects
    return records["text"]


@pytest.mark.parametrize("n_rows", [0, 1, 30, 20_000])
@pytest.mark.parametrize(
    "view",
    [
        np.asarray,
        lambda objects: objects[::-3],
        lambda objects: np.broadcast_to(objects, len(objects)),
        unaligned,
    ],
    ids=["contiguous", "reversed", "read-only", "unaligned"],
)
def test_codes_are_those_of_a_dict(n_rows, view):
    objects, known = view(fresh_objects(n_rows)), {}
    expected = [known.setdefault(each[:], len(known)) if isinstance(each, str) else -1 for each in objects]
    codes, texts = encode_text(objects)
    assert_array_equal(codes, expected)
    assert texts.tolist() == list(known)
    assert all(type(text) is str for text in texts)


@pytest.mark.parametrize("values", [["a"], np.arange(3), np.array([["a"]], object)])
def test_only_a_vector_of_objects_is_read(values):
    with pytest.raises(TypeError, match="1-D array of objects"):
        encode_text(values)
