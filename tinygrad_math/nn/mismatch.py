"""Words for how a state and a model differ, and for the likely cause."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..autodiff.internal import Shape, Tensor

_SHOWN = 8


def described(
    missing: Sequence[str],
    unexpected: Sequence[str],
    shapes: Mapping[str, tuple[Shape, Shape]],
    own: Mapping[str, Tensor],
) -> str:
    """A line for each kind of difference and for each hint, or "" if the two agree.

    `shapes` has the state's shape and the model's, for each key of both.
    """
    misshapen = {key: (a, b) for key, (a, b) in shapes.items() if a != b}
    lists = {
        "missing": list(map(repr, missing)),
        "unexpected": list(map(repr, unexpected)),
        "misshapen": [f"{a} for {key!r}, which is {b}" for key, (a, b) in misshapen.items()],
    }
    lines = [f"\n  {kind} {_some(items)}" for kind, items in lists.items() if items]
    hints = [
        *_prefix(missing, list(map(str, unexpected))),
        *(() if unexpected else _tied(missing, [key for key in shapes if own[key].ndim > 1], own)),
        *_reshaped(misshapen),
    ]
    return "".join([*lines, *(f"\n{hint}" for hint in hints)])


def _some(items: Sequence[str]) -> str:
    more = f" and {len(items) - _SHOWN} more" if len(items) > _SHOWN else ""
    return f"[{', '.join(items[:_SHOWN])}]{more}"


def _prefixes(long: Sequence[str], short: Sequence[str]) -> Counter[str]:
    """For each prefix, how many of the long keys are short ones behind it."""
    ends = set(short)
    splits = ((key, i + 1) for key in long for i, letter in enumerate(key) if letter == ".")
    return Counter(key[:i] for key, i in splits if key[i:] in ends)


def _prefix(missing: Sequence[str], unexpected: Sequence[str]) -> Iterator[str]:
    for long, short, side, change in [
        (unexpected, missing, "state", "key.removeprefix({!r})"),
        (missing, unexpected, "model", "{!r} + key"),
    ]:
        for prefix, n in _prefixes(long, short).most_common(1):
            if 2 * n > min(len(long), len(short)):
                yield (
                    f"{n} of the {side}'s keys differ only by the prefix {prefix!r}. Rename the "
                    f"state's, as tm.load does with rename=lambda key: {change.format(prefix)}."
                )


def _tied(missing: Sequence[str], found: Sequence[str], own: Mapping[str, Tensor]) -> Iterator[str]:
    if len(missing) == 1:
        alike = [key for key in found if own[key].shape == own[missing[0]].shape]
        if len(alike) == 1:
            yield (
                f"Tied weights are stored once. If {missing[0]!r} is tied to {alike[0]!r}, make "
                "them one parameter in the model, as in head.weight = embedding.weight."
            )


def _reshaped(misshapen: Mapping[str, tuple[Shape, Shape]]) -> Iterator[str]:
    turned = [key for key, (a, b) in misshapen.items() if len(a) == 2 and a == b[::-1]]
    if turned:
        yield (
            f"The state has {turned[0]!r} transposed, as for x @ W where Linear has x @ W.T. Give "
            "the model that layout, for the square matrices too, whose shapes do not show it."
        )
    if len(turned) < len(misshapen):
        yield (
            "Build the model with the state's sizes. Or, for a new layer, drop its keys (rename= "
            "of tm.load returns None for them) and pass strict=False."
        )
