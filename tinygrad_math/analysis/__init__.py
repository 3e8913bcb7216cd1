"""Proofs about activation functions, and what explains why a network trains or does not."""

from .descent import convergence_bound, smoothness
from .findings import Finding
from .flow import GradientFlow, gradient_flow
from .networks import invert, is_injective, lipschitz_bound
from .report import Comparison, Report, analyze, compare, select
from .updates import UpdateRatios

__all__ = [
    "Comparison",
    "Finding",
    "GradientFlow",
    "Report",
    "UpdateRatios",
    "analyze",
    "compare",
    "convergence_bound",
    "gradient_flow",
    "invert",
    "is_injective",
    "lipschitz_bound",
    "select",
    "smoothness",
]
