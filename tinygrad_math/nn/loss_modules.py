"""The losses as modules, which hold a function's options. Their arguments are PyTorch's."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from typing import Any

from ..autodiff.internal import Tensor, TensorLike, as_float, as_tensor
from . import functional as F
from .arguments import flag, number
from .class_axis import class_axis
from .class_targets import check_class_order, check_ignore_index
from .layer import Layer
from .losses import KL_REDUCTIONS, REDUCTIONS, as_weight, check_order, check_reduction, kl_div
from .module import Module


class _Loss(Layer):
    """Calls its `function` with the options that it was made with. Weights are part of its state.

    `size_average` and `reduce` only keep the later arguments in their places.
    """

    function: Callable[..., Tensor]
    _reductions: tuple[str, ...] = REDUCTIONS

    def __init__(self, size_average: None = None, reduce: None = None, **options: Any) -> None:
        name = type(self).__name__
        if size_average is not None or reduce is not None:
            raise TypeError(
                f"{name} does not take size_average or reduce. Pass reduction='mean', 'sum' or "
                "'none', and the other options, by name."
            )
        check_reduction(options["reduction"], self._reductions)
        for key in ("weight", "pos_weight"):
            if options.get(key) is not None:
                options[key] = as_float(as_weight(name, key, options[key]))
        self._keep(**options)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if len(args) == 2:  # while they are still frames
            check_order(type(self).__name__, *args)
        return super().__call__(*args, **options)

    def forward(self, prediction: TensorLike, target: TensorLike, **options: Any) -> Tensor:
        """The loss. An option given here, such as `reduction`, holds for this call alone."""
        return self.function(prediction, target, **(super()._settings() | options))

    def _settings(self) -> dict[str, Any]:
        given = {key: x for key, x in super()._settings().items() if x is not None}
        return {key: x.tolist() if isinstance(x, Tensor) else x for key, x in given.items()}

    def _describe(self, above: tuple[Module, ...]) -> str:
        settings = ", ".join(f"{key}={reprlib.repr(x)}" for key, x in self._settings().items())
        return f"{type(self).__name__}({settings})"


class _ClassLoss(_Loss):
    """As in PyTorch, and unlike in the functions, the classes lie along axis 1 by default."""

    axis: int | None

    def __init__(self, size_average: None, reduce: None, **options: Any) -> None:
        super().__init__(size_average, reduce, **options)
        check_ignore_index(type(self).__name__, options["ignore_index"])
        check_class_order(type(self).__name__, options["weight"])

    def forward(self, prediction: TensorLike, target: TensorLike, **options: Any) -> Tensor:
        """The loss. An option given here, such as `reduction`, holds for this call alone."""
        z, y, given = as_tensor(prediction), as_tensor(target), options.pop("axis", self.axis)
        axis = class_axis(type(self).__name__, z.shape, y.shape, given, usual=1)
        return super().forward(z, y, axis=axis, **options)


class CrossEntropyLoss(_ClassLoss):
    """`F.cross_entropy`, with the classes along axis 1 unless `axis` names another."""

    function = staticmethod(F.cross_entropy)

    def __init__(
        self,
        weight: TensorLike | None = None,
        size_average: None = None,
        ignore_index: int = -100,
        reduce: None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        *,
        axis: int | None = None,
    ) -> None:
        super().__init__(
            size_average, reduce, weight=weight, ignore_index=ignore_index, reduction=reduction
        )
        self._keep(label_smoothing=number("label_smoothing", label_smoothing, 0, 1), axis=axis)


class NLLLoss(_ClassLoss):
    """`F.nll_loss`, with the classes along axis 1 unless `axis` names another."""

    function = staticmethod(F.nll_loss)

    def __init__(
        self,
        weight: TensorLike | None = None,
        size_average: None = None,
        ignore_index: int = -100,
        reduce: None = None,
        reduction: str = "mean",
        *,
        axis: int | None = None,
    ) -> None:
        super().__init__(
            size_average, reduce, weight=weight, ignore_index=ignore_index, reduction=reduction
        )
        self._keep(axis=axis)


class MSELoss(_Loss):
    """`F.mse_loss`."""

    function = staticmethod(F.mse_loss)

    def __init__(
        self, size_average: None = None, reduce: None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(size_average, reduce, reduction=reduction)


class L1Loss(_Loss):
    """`F.l1_loss`."""

    function = staticmethod(F.l1_loss)

    def __init__(
        self, size_average: None = None, reduce: None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(size_average, reduce, reduction=reduction)


class HuberLoss(_Loss):
    """`F.huber_loss`."""

    function = staticmethod(F.huber_loss)

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction, delta=number("delta", delta, 0))


class BCELoss(_Loss):
    """`F.binary_cross_entropy`."""

    function = staticmethod(F.binary_cross_entropy)

    def __init__(
        self,
        weight: TensorLike | None = None,
        size_average: None = None,
        reduce: None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, weight=weight, reduction=reduction)


class BCEWithLogitsLoss(_Loss):
    """`F.binary_cross_entropy_with_logits`."""

    function = staticmethod(F.binary_cross_entropy_with_logits)

    def __init__(
        self,
        weight: TensorLike | None = None,
        size_average: None = None,
        reduce: None = None,
        reduction: str = "mean",
        pos_weight: TensorLike | None = None,
    ) -> None:
        super().__init__(
            size_average, reduce, weight=weight, reduction=reduction, pos_weight=pos_weight
        )


class KLDivLoss(_Loss):
    """`F.kl_div`. The divergence of a sample is reduction="batchmean"."""

    function = staticmethod(kl_div)
    _reductions = KL_REDUCTIONS

    def __init__(
        self,
        size_average: None = None,
        reduce: None = None,
        reduction: str = "mean",
        log_target: bool = False,
    ) -> None:
        super().__init__(size_average, reduce, reduction=reduction)
        self._keep(log_target=flag("log_target", log_target))
