"""Rewriting a formula as an equal one, to show what cancels."""

from __future__ import annotations

from fractions import Fraction

from .budget import remembered
from .expressions import (
    ONE,
    ZERO,
    Expr,
    Z,
    call,
    content,
    differentiate,
    exact,
    factors,
    nodes,
    product,
    rebuild,
    total,
)

_MAX_TERMS = 200


def terms(e: Expr) -> list[tuple[Expr, Fraction]]:
    """The (term, weight) pairs that add up to e. A constant is a weight on the term 1."""
    if e.kind != "sum":
        return [(e, Fraction(1))]
    return [*e.parts, (ONE, e.constant)] if e.constant else [*e.parts]


@remembered
def expand(e: Expr) -> Expr:
    """e with its products of sums multiplied out, as far as that stays small."""
    if e.kind == "sum":
        return total([(expand(term), weight) for term, weight in e.parts], e.constant)
    if e.kind != "product":
        return e
    sums = [(base, n) for base, n in e.parts if base.kind == "sum" and n > 0]
    if sum(n for _, n in sums) > _MAX_TERMS**0.5:
        return e
    result = product(part for part in e.parts if part not in sums)
    for base, n in sums:
        for _ in range(n):
            left, right = terms(result), terms(expand(base))
            if len(left) * len(right) > _MAX_TERMS:
                return e
            result = total((a * b, j * k) for a, j in left for b, k in right)
    return result


def together(e: Expr) -> Expr:
    """A sum over one denominator, with its common factors taken out and the rest expanded."""
    if e.kind != "sum" or not 1 < len(terms(e)) <= _MAX_TERMS**0.5:
        return e
    powers = [dict(factors(term)) for term, _ in terms(e)]
    bases = {base: None for term in powers for base in term}
    common = product((base, min(term.get(base, 0) for term in powers)) for base in bases)
    return common * expand(total((term / common, weight) for term, weight in terms(e)))


def size(e: Expr) -> int:
    """How many operations it takes to evaluate e."""
    return sum(len(node.parts) for node in nodes(e))


def _in_common_terms(e: Expr) -> Expr:
    """u^(n + r) as uⁿ · uʳ with 0 < r < 1, so that roots share a base; 2 sin u cos u as sin 2u."""
    if e.kind == "power":
        whole, rest = divmod(e.constant, 1)
        return e.argument**whole * e.argument**rest
    powers: dict[Expr, int] = dict(factors(e))
    for sine, n in powers.items():
        if sine.kind == "sin" and powers.get(cosine := call("cos", sine.argument)) == n:
            return e * (call("sin", 2 * sine.argument) / (2 * sine * cosine)) ** n
    return e


@remembered
def simplify(e: Expr) -> Expr:
    """The shortest of e, its form in common terms, and each of those over one denominator."""
    forms = [e]
    if any(node.kind in ("power", "sin") for node in nodes(e)):
        forms.append(rebuild(e, _in_common_terms))
    return min((x for form in dict.fromkeys(forms) for x in (form, together(form))), key=size)


@remembered
def derivative(e: Expr) -> Expr:
    """de/dz, simplified."""
    return simplify(differentiate(e))


def _exponential(u: Expr) -> Expr:
    """exp(u) as a product of powers, in which exp(2z) and exp(−z) share the base exp(z)."""
    powers = []
    for term, k in terms(u):
        n = k.numerator if abs(k.numerator) <= 8 else 1 if k > 0 else -1
        powers.append((call("exp", term * (k / n)), n))
    return product(powers)


def _in_exponentials(e: Expr) -> Expr:
    if e.kind not in ("exp", "expm1", "sigmoid", "tanh", "sech2", "sinh", "cosh", "softplus"):
        return together(e)
    if e.kind == "softplus":
        u = e.argument
        return u + call("softplus", -u) if content(u)[0] < 0 else e
    x = _exponential(e.argument)
    plus, minus = together(x + x**-1), together(x - x**-1)
    return {
        "exp": x,
        "expm1": together(x - 1),
        "sigmoid": x / together(x + 1),
        "tanh": minus / plus,
        "sech2": 4 * plus**-2,
        "sinh": minus / 2,
        "cosh": plus / 2,
    }[e.kind]


@remembered
def is_zero(e: Expr) -> bool:
    """Whether algebra shows e to be 0 wherever it is defined. False proves nothing."""
    if e.is_number or size(e) > _MAX_TERMS // 2:
        return e is ZERO
    try:
        return expand(e) is ZERO or rebuild(e, _in_exponentials) is ZERO
    except ZeroDivisionError:  # e is defined nowhere
        return False


def is_polynomial(e: Expr) -> bool:
    """Whether e is written as a polynomial in z. False proves nothing."""
    return all(
        node is Z
        or node.kind == "sum"
        or (node.kind == "product" and all(n > 0 for base, n in node.parts if base.varies))
        for node in nodes(e)
        if node.varies
    )


def root_of_line(e: Expr) -> Fraction | None:
    """The z at which e is 0, if e is z plus a number."""
    offset = e - Z
    return -offset.constant if offset is exact(offset.constant) else None
