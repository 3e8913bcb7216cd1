"""The proved properties of activations: of one, of several side by side, or as a filter."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..nn.activation_modules import ACTIVATIONS, ActivationLike
from ..nn.module import Module, settings_of
from ..nn.structure import name_of
from .findings import Finding, Range, listed, stretch
from .prover.advice import advice
from .prover.intervals import INF
from .prover.prover import Prover
from .table import Layout, Tabular

_ORDERS = (
    "strictly increasing",
    "non-decreasing",
    "strictly decreasing",
    "non-increasing",
    "constant",
    "no",
)
_LISTS = ("fixed_points", "kinks", "jumps", "steep_regions")
_COMPARED = ("monotonic", "range", "lipschitz", "fixed_points", "steep_regions", "kinks", "odd")


@dataclass(frozen=True, repr=False)
class Report(Tabular):
    """What `analyze` found. Intervals are closed and rounded outward, so they may add an end.

    Each property is a Finding. The value of `monotonic` is "strictly increasing", "non-decreasing",
    their opposites, "constant" or "no". `lipschitz` and `range` are (low, high), and `lipschitz` is
    (∞, ∞) if there is no constant. `fixed_points`, `kinks`, `jumps` and `steep_regions` are lists
    of (low, high): every such point lies in one, and if proved, each holds one. The rest are True
    or False.
    """

    name: str
    domain: Range
    notes: tuple[str, ...]
    """What follows for training, or why nothing could be proved."""
    monotonic: Finding
    """One of "strictly increasing", "non-decreasing", their opposites, "constant" or "no"."""
    continuous: Finding
    differentiable: Finding
    injective: Finding
    bounded: Finding
    odd: Finding
    """φ(−z) = −φ(z)."""
    polynomial: Finding
    contraction: Finding
    """The least Lipschitz constant is below 1."""
    preserves_direction: Finding
    """φ′ never changes sign."""
    gradient_preserving: Finding
    """|φ′| ≥ 1 on some interval of positive length."""
    universal: Finding
    """One hidden layer approximates any continuous function on a compact set."""
    lipschitz: Finding
    """(low, high) around the least k with |φ(a) − φ(b)| ≤ k|a − b|, or (∞, ∞) if none exists."""
    range: Finding
    """(low, high) around all values."""
    fixed_points: Finding
    """Intervals around the z with φ(z) = z."""
    kinks: Finding
    """Intervals around the points where φ is continuous and has no slope."""
    jumps: Finding
    """Intervals around the points where φ is not continuous."""
    steep_regions: Finding
    """Intervals around the z with |φ′(z)| ≥ 1."""

    def _layout(self) -> Layout:
        findings = {name: getattr(self, name) for name in FIELDS}
        rows = [
            [
                name,
                _shown(name, x),
                f"proved on {stretch(x.domain)}" if x.proved else "unknown",
                x.reason,
            ]
            for name, x in findings.items()
        ]
        header = ["property", "value", "status", "because"]
        title = f"{self.name} on {stretch(self.domain)}"
        return Layout(title, header, rows if _any_proved(self) else [], self.notes)


FIELDS = tuple(field.name for field in dataclasses.fields(Report) if field.type == "Finding")


def _any_proved(report: Report) -> bool:
    return any(getattr(report, name).proved for name in FIELDS)


def _shown(name: str, finding: Finding) -> str:
    value = finding.value
    if value is None:
        return "?"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    if name == "lipschitz" and value[0] == INF:
        return "none"
    text = listed(value) if name in _LISTS else stretch(value)
    return text if finding.proved else f"within {text}"


def _name(module: Module) -> str:
    name = name_of(module)
    usual = settings_of(ACTIVATIONS[name]()) if name in ACTIVATIONS else {}
    changed = [f"{k}={v}" for k, v in settings_of(module).items() if str(v) != str(usual.get(k))]
    return f"{name}({', '.join(changed)})" if changed else name.replace("<lambda>", "φ")


def analyze(phi: ActivationLike, domain: Range | None = None) -> Report:
    """Prove the properties of an activation: a name, a module, or any function of a tensor.

    The function's graph is read as a formula over the real numbers, and evaluated on intervals. The
    closed `domain` is the whole line by default, and a finding that cannot be settled there falls
    back to ±256, ±32 or ±8. `bounded`, `contraction` and `universal` never fall back.

    `odd` is judged on a symmetric domain. The same call always gives the same report. A float
    stands for exactly its own value, a parameter for its present one, and a constant that is not
    worked out elementwise, such as `softmax(a)[0]`, for its rounded value.
    """
    prover = Prover(phi, domain)
    findings = {name: prover.finding(name) for name in FIELDS}
    with np.errstate(all="ignore"):
        return Report(_name(prover.module), prover.domain, advice(prover), **findings)


def _check_fields(names: Iterable[str], error: type[Exception]) -> None:
    if wrong := [name for name in names if name not in FIELDS]:
        raise error(f"{wrong[0]!r} is not a property. The properties are {', '.join(FIELDS)}.")


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """Several reports, a row each. `comparison["relu"]` is one of them."""

    reports: dict[str, Report]
    fields: tuple[str, ...]

    def __getitem__(self, label: str) -> Report:
        return self.reports[label]

    def _layout(self) -> Layout:
        def cell(report: Report, name: str) -> str:
            finding = getattr(report, name)
            narrower = finding.domain[1] < report.domain[1]
            return _shown(name, finding) + (f" (on {stretch(finding.domain)})" if narrower else "")

        rows = [
            [label, *(cell(x, name) for name in self.fields)] for label, x in self.reports.items()
        ]
        failed = [label for label, x in self.reports.items() if x.notes and not _any_proved(x)]
        notes = [f"{label}: {self.reports[label].notes[0]}" for label in failed]
        return Layout("", ["activation", *self.fields], rows, notes)


def compare(
    activations: Iterable[ActivationLike] | Mapping[str, ActivationLike] | None = None,
    *,
    fields: Iterable[str] = _COMPARED,
    domain: Range | None = None,
) -> Comparison:
    """A table of activations, or of a dict's under its labels. By default, the built-in ones."""
    fields = (fields,) if isinstance(fields, str) else tuple(fields)
    _check_fields(fields, ValueError)
    if activations is None:
        activations = select()
    if isinstance(activations, str | Module) or not isinstance(activations, Iterable):
        raise TypeError("compare takes a list or a dict, as in compare(['relu', 'tanh']).")
    if isinstance(activations, Mapping):
        return Comparison({str(k): analyze(phi, domain) for k, phi in activations.items()}, fields)
    reports: dict[str, Report] = {}
    for position, phi in enumerate(activations, 1):
        report = analyze(phi, domain)
        reports[f"{report.name} #{position}" if report.name in reports else report.name] = report
    return Comparison(reports, fields)


def _matches(name: str, value: Any, wanted: Any) -> bool:
    if value is None:
        return False
    if callable(wanted):
        return bool(wanted(value))
    if isinstance(wanted, str):
        return bool(value == wanted)
    if name == "monotonic":
        return bool((value != "no") == wanted)
    return bool((value[1] < INF if name == "lipschitz" else bool(value)) == wanted)


def select(**properties: Any) -> list[str]:
    """The names of the elementwise built-in activations proved, on the whole line, to be as asked.

    Give a property True or False, or a test of its value: `lipschitz=lambda k: k[1] < 1`. True asks
    for any direction of `monotonic`, some `lipschitz` constant, or a list that is not empty.
    """
    _check_fields(properties, TypeError)
    for name, wanted in properties.items():
        plain = isinstance(wanted, bool | np.bool_) and name != "range"
        named = name == "monotonic" and isinstance(wanted, str) and wanted in _ORDERS
        if not (plain or named or callable(wanted)):
            choices = {
                "range": "",
                "monotonic": f"{', '.join(map(repr, _ORDERS))}, True, False or ",
            }
            raise ValueError(
                f"{name} must be {choices.get(name, 'True, False or ')}a function that tests its "
                f"value, not {wanted!r}."
            )
    provers = {name: Prover(name) for name in ACTIVATIONS}
    return [
        activation
        for activation, prover in provers.items()
        if not prover.obstacle
        and all(_matches(name, prover.holds(name), wanted) for name, wanted in properties.items())
    ]
