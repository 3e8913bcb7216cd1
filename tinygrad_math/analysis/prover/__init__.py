"""Proves properties of an activation: its program becomes a formula, studied on intervals.

The domain is cut wherever a branch switches or a divisor is 0. On each span, φ and φ′ are analytic
formulas with exact rational coefficients. Signs and extremes come from interval arithmetic that
rounds outward, cutting doubtful cells until they are settled. A φ′ that is ≥ 0 on a span and > 0 at
one point makes φ strictly increasing. At each cut, one-sided limits decide between smooth, kink and
jump. Towards ±∞ and poles, terms are compared by how fast they grow.
"""
