"""Match the names that are asked for to those that a table has."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Sequence


def spellings(wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    """Each of ``wanted`` as ``present`` spells it. A loose match counts only if it has no rival."""
    exact, matches = set(present), defaultdict(list)
    for name in exact.difference(wanted):
        matches[_loose(name)].append(name)
    n_wanted = Counter(_loose(name) for name in wanted if name not in exact)
    found = {key: found[0] for key, found in matches.items() if len(found) == n_wanted[key] == 1}
    return [name if name in exact else found.get(_loose(name), name) for name in wanted]


def _loose(name: str) -> str:
    # LightGBM stores "unit price" as "unit_price", which a converted model keeps.
    return name.strip().replace(" ", "_").casefold()


def suggestion(absent: object, present: Sequence[str]) -> str:
    """A sentence with the name that was probably meant, or else the first names."""
    folded = {name.casefold(): name for name in present}
    if close := difflib.get_close_matches(str(absent).casefold(), folded, 1):
        return f"Did you mean {folded[close[0]]!r}?"
    listing = ", ".join(repr(name[:60]) for name in present[:10]) + ", ..." * (len(present) > 10)
    return f"Its columns are {listing}."
