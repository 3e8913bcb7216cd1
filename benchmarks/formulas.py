"""Losses that read the same in every library. `xp` is its namespace and `scan` its loop."""

import math


def path_error(scan, slope, start, path, duration: float):
    """The mean squared distance from `path` of the solution of y' = slope(y), by RK4."""
    h = duration / len(path)

    def step(y, _):
        a = slope(y)
        b = slope(y + h / 2 * a)
        c = slope(y + h / 2 * b)
        d = slope(y + h * c)
        y = y + h / 6 * (a + 2 * b + 2 * c + d)
        return y, y

    return ((scan(step, start, length=len(path))[1] - path) ** 2).mean()


def lotka_volterra(xp, scan, p, start, path):
    def slope(y):
        return y * xp.stack([p[0] - p[1] * y[1], p[2] * y[0] - p[3]])

    return path_error(scan, slope, start, path, 10)


def kalman(xp, scan, a, c, log_q, log_r, ys):
    """Minus the log likelihood of ys. The first state is a times N(0, q), plus noise."""
    q, r = xp.diag(xp.exp(log_q)), xp.diag(xp.exp(log_r))

    def step(state, y):
        mean, cov = a @ state[0], a @ state[1] @ a.T + q
        error, seen = y - c @ mean, c @ cov
        s = seen @ c.T + r
        gain, scaled = xp.linalg.solve(s, seen).T, xp.linalg.solve(s, error)
        surprise = error @ scaled + xp.linalg.slogdet(s)[1]
        return (mean + gain @ error, cov - gain @ seen), surprise

    surprises = scan(step, (0 * log_q, q), ys)[1]
    return (surprises.sum() + math.prod(ys.shape) * math.log(2 * math.pi)) / 2


def gaussian_process(xp, solve_lower, eye, p, x, y):
    """Minus the log marginal likelihood of y."""
    gaps = (x[:, None] - x[None, :]) * xp.exp(-p[0])
    root = xp.linalg.cholesky(xp.exp(p[1] - gaps**2 / 2) + xp.exp(p[2]) * eye)
    z = solve_lower(root, y)
    return (z @ z + len(y) * math.log(2 * math.pi)) / 2 + xp.log(xp.diag(root)).sum()


def scalar_graph(weights: list, x: float):
    """10,000 scalar ops on 100 weights, in the operators that every engine has."""
    total = 0.0
    for w in weights:
        h = w * x
        for _ in range(24):
            h = (h * w + 0.1).relu() + w
        total = total + h * h * 0.5
    return total
