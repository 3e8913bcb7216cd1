"""L-BFGS: Newton's method, with the curvature estimated from the last few moves."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from ..autodiff.internal import MODE, Array, Unguarded, as_tensor, grad_array, set_number, using
from .descent import all_finite
from .groups import Params
from .line_search import Point, first_finite, strong_wolfe
from .optimizer import Optimizer, Rate, checked, checked_count
from .packing import as_vector, assign_vector, cut

Closure: TypeAlias = Callable[[], Any]

_SEARCHES = {"strong_wolfe": strong_wolfe, None: first_finite}


class Curvature(Unguarded):
    """What the moves so far say of the Hessian. No closure depends on it."""

    def __init__(self) -> None:
        self.pairs: list[Sequence[Array]] = []  # a move s, and the gradient's change y over it
        self.pending: list[Sequence[Array]] = []  # the last move, and the gradient before it

    def learn(self, gradient: Array, history_size: int) -> None:
        """Complete the last move's pair. It is kept only if the loss curves upward along it."""
        for s, before in self.pending:
            y = gradient - before
            if s @ y > 1e-10 * np.linalg.norm(s) * np.linalg.norm(y):
                self.pairs = [*self.pairs, (s, y)][-history_size:]
        self.pending = []

    def direction(self, gradient: Array) -> Array:
        """−H⁻¹g by the two-loop recursion, where H starts as a multiple of the identity."""
        d, terms = -gradient, []
        for s, y in reversed(self.pairs):
            sy = s @ y
            alpha = s @ d / sy
            d -= alpha * y
            terms.append((s, y, sy, alpha))
        for _, y, sy, _ in terms[:1]:
            d *= sy / (y @ y)
        for s, y, sy, alpha in reversed(terms):
            d += (alpha - y @ d / sy) * s
        return d


class LBFGS(Optimizer):
    """w ← w − t H⁻¹g, where H fits the gradient's changes over the last `history_size` moves.

    The search for t starts at `lr`. With `line_search_fn=None`, t is `lr` unless the loss there is
    not finite. `max_eval` is 1.25 `max_iter` by default.

    A step starts no move after `max_eval` calls of the closure. It also ends once no element of the
    gradient exceeds `tolerance_grad`, or the loss or the weights change by less than
    `tolerance_change`. Each remembered move takes 16 bytes a weight. It takes only one group.

    Its moves are PyTorch's, with these differences. The line search is on by default,
    `history_size` comes fourth, and `max_eval` never cuts a search short. A move that meets a NaN
    or infinite loss or gradient is shortened; if no length helps, the weights stay, with a
    RuntimeWarning. Starting at such a point raises. It keeps learning the curvature however small
    the loss is, and forgets it after a failed search.
    """

    _SETTINGS = (
        *("max_iter", "history_size", "line_search_fn"),
        *("max_eval", "tolerance_grad", "tolerance_change"),
    )

    def __init__(
        self,
        params: Params,
        lr: Rate = 1.0,
        max_iter: int = 20,
        history_size: int = 100,
        line_search_fn: Literal["strong_wolfe"] | None = "strong_wolfe",
        *,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
    ) -> None:
        if line_search_fn not in tuple(_SEARCHES):
            raise ValueError(f"line_search_fn is 'strong_wolfe' or None, not {line_search_fn!r}.")
        self.line_search_fn = line_search_fn
        self.max_iter = checked_count("max_iter", max_iter)
        self.history_size = checked_count("history_size", history_size)
        max_eval = self.max_iter * 5 // 4 if max_eval is None else max_eval
        self.max_eval = checked_count("max_eval", max_eval)
        self.tolerance_grad = checked("tolerance_grad", tolerance_grad)
        self.tolerance_change = checked("tolerance_change", tolerance_change)
        self._curvature = Curvature()
        super().__init__(params, lr)
        if self._groups:
            raise ValueError(
                "LBFGS moves all its parameters along one line, so it takes only one group. Pass "
                "model.parameters()."
            )

    def step(self, closure: Closure) -> Any:  # type: ignore[override]
        """Make up to `max_iter` moves, and return the loss from before them.

        `closure()` computes the loss, calls its `backward` and returns it. It may be compiled.
        However the step ends, the weights and their `.grad` are those of the last finished move.
        """
        if not callable(closure):
            raise TypeError(f"LBFGS.step takes a function, not {closure!r:.60}. {_A_CLOSURE}")
        for tape in MODE.get().tapes:
            tape.escaped("LBFGS.step, of which only the closure can be compiled,")
        with using(grad=True), np.errstate(all="ignore"):
            self.zero_grad()
            first_loss = closure()
            here = self._observe(first_loss)
            if here.loss == math.inf:
                raise ValueError(
                    "LBFGS cannot start here: the loss, its gradient or a weight is NaN or "
                    "infinite. `with tm.detect_anomaly():` around the step names the operation."
                )
            self._descend(closure, here, float(self._next_rate()))
        set_number(self._steps, self._steps.item() + 1)
        return first_loss

    def _descend(self, closure: Closure, here: Point, lr: float) -> None:
        has_grad = [grad_array(p) is not None for p in self.params]
        free = np.repeat(has_grad, [p.size for p in self.params])
        losses = [here.loss]  # one for each call of the closure

        def line(t: float) -> Point:
            assign_vector(self.params, here.weights + t * direction)
            self.zero_grad()
            point = self._observe(closure())
            losses.append(point.loss)
            return point._replace(t=t, slope=float(point.gradient @ direction))

        try:
            for _ in range(self.max_iter):
                g, calls = here.gradient, len(losses)
                if abs(g).max(initial=0) <= self.tolerance_grad:
                    break
                t = lr if self._curvature.pending else lr * min(1, 1 / float(abs(g).sum()))
                self._curvature.learn(g, self.history_size)
                direction = self._curvature.direction(g) * free
                start = here._replace(t=0.0, slope=float(g @ direction))
                if start.slope >= -self.tolerance_change or not t:
                    self._curvature.pending = [(0 * g, g)]  # a move of no length
                    break
                resolution = self.tolerance_change / float(abs(direction).max())
                here = _SEARCHES[self.line_search_fn](line, start, t, resolution)
                if here is start:
                    self._curvature = Curvature()  # it misled, so the next step starts afresh
                    if math.inf in losses[calls:]:
                        warnings.warn(_BLOCKED, RuntimeWarning, stacklevel=3)
                    break
                self._curvature.pending = [(here.weights - start.weights, g)]
                settled = abs(here.loss - start.loss) < self.tolerance_change
                if settled or here.t <= resolution or len(losses) >= self.max_eval:
                    break
        finally:
            assign_vector(self.params, here.weights)
            for i, part in enumerate(cut(here.gradient, self.params)):
                self.params[i].grad = part if has_grad[i] else None

    def _observe(self, loss: Any) -> Point:
        """The point at which the closure has just run."""
        if loss is None or np.size(loss) != 1:
            raise TypeError(f"The closure returned {loss!r:.60}, not one number. {_A_CLOSURE}")
        grads = list(map(grad_array, self.params))
        if all(g is None for g in grads):
            raise RuntimeError(f"The closure left no gradient on any parameter. {_A_CLOSURE}")
        parts = [
            np.zeros(p.size) if g is None else g for p, g in zip(self.params, grads, strict=True)
        ]
        gradient = np.concatenate(parts, axis=None, dtype=np.float64)
        value, weights = as_tensor(loss).item(), as_vector(self.params)
        value = value if all_finite(value, gradient, weights) else math.inf
        return Point(0.0, value, math.nan, weights, gradient)

    def _saved_state(self) -> list[dict[str, Array]]:
        """Each parameter's part of each list of pairs, in the shape (pairs, 2, *its shape)."""
        size = sum(p.size for p in self.params)
        state: list[dict[str, Array]] = [{} for _ in self.params]
        for name, pairs in vars(self._curvature).items():
            parts = cut(np.reshape(pairs, (len(pairs), 2, size)), self.params)
            for own, part in zip(state, parts, strict=True):
                own[name] = part
        return state

    def _load_state(self, state: Sequence[Mapping[str, Any]]) -> None:
        for name in ("pairs", "pending"):
            parts = [np.array(own.get(name, ()), np.float64) for own in state]
            n, columns = len(parts[0]), []
            for p, part in zip(self.params, parts, strict=True):
                if part.shape != (n, 2, *p.shape):
                    raise ValueError(
                        f"The state's {name!r} has the shape {part.shape}, not {(n, 2, *p.shape)}. "
                        "Build the optimizer that it was saved from."
                    )
                columns.append(part.reshape(n, 2, p.size))
            setattr(self._curvature, name, list(map(tuple, np.concatenate(columns, axis=-1))))


_A_CLOSURE = "A closure computes the loss, calls loss.backward(), and returns the loss."
_BLOCKED = (
    "LBFGS could not move: the loss or its gradient is NaN or infinite just ahead. The weights are "
    "the last finite ones. Keep them inside the loss's domain, as by fitting log σ in place of σ."
)
