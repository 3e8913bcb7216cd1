"""Tensor's methods that work along axes, or over all elements.

`**torch` takes PyTorch's keywords, such as `dim=` and `keepdim=`: see keywords.py.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias, Unpack, overload

from numpy.typing import DTypeLike

from .. import ops
from .keywords import NO_DDOF, Dim, KeepDim, Norm, Picked, Spread, given
from .lookalikes import warn_if_alike
from .torch_methods import TorchMethods

if TYPE_CHECKING:
    from ..ops.shapes import Axes
    from ..tensor import Tensor

Cast: TypeAlias = DTypeLike | None


class ReducingMethods(TorchMethods):
    """A base of Tensor."""

    __slots__ = ()

    def sum(
        self,
        axis: Axes = None,
        dtype: Cast = None,
        *,
        keepdims: bool = False,
        **torch: Unpack[KeepDim],
    ) -> Tensor:
        """Σ x."""
        return given(ops.sum, torch)(self, axis, dtype, keepdims=keepdims)

    def mean(
        self,
        axis: Axes = None,
        dtype: Cast = None,
        *,
        keepdims: bool = False,
        **torch: Unpack[KeepDim],
    ) -> Tensor:
        """Σ x / n."""
        return given(ops.mean, torch)(self, axis, dtype, keepdims=keepdims)

    def prod(
        self,
        axis: Axes = None,
        dtype: Cast = None,
        *,
        keepdims: bool = False,
        **torch: Unpack[KeepDim],
    ) -> Tensor:
        """Π x."""
        return given(ops.prod, torch)(self, axis, dtype, keepdims=keepdims)

    def var(
        self,
        axis: Axes = None,
        dtype: Cast = None,
        *,
        ddof: float = NO_DDOF,
        keepdims: bool = False,
        **torch: Unpack[Spread],
    ) -> Tensor:
        """Σ (x − mean)² / (n − ddof). With a keyword of PyTorch's, ddof is 1 by default."""
        warn_if_alike("var", self)
        return given(ops.var, torch)(self, axis, dtype, ddof=ddof, keepdims=keepdims)

    def std(
        self,
        axis: Axes = None,
        dtype: Cast = None,
        *,
        ddof: float = NO_DDOF,
        keepdims: bool = False,
        **torch: Unpack[Spread],
    ) -> Tensor:
        """√var."""
        warn_if_alike("std", self)
        return given(ops.std, torch)(self, axis, dtype, ddof=ddof, keepdims=keepdims)

    @overload
    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor: ...
    @overload
    def max(self, axis: int | None = None, **torch: Unpack[KeepDim]) -> Picked: ...
    def max(self, axis: Axes = None, *, keepdims: bool = False, **torch: Any) -> Any:
        """The largest elements. With `dim=`, as in PyTorch, those and their indices."""
        if axis is not None:
            warn_if_alike("max", self, axis)
        return given(ops.max, torch)(self, axis, keepdims=keepdims)

    @overload
    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor: ...
    @overload
    def min(self, axis: int | None = None, **torch: Unpack[KeepDim]) -> Picked: ...
    def min(self, axis: Axes = None, *, keepdims: bool = False, **torch: Any) -> Any:
        """The smallest elements. With `dim=`, as in PyTorch, those and their indices."""
        if axis is not None:
            warn_if_alike("min", self, axis)
        return given(ops.min, torch)(self, axis, keepdims=keepdims)

    def logsumexp(
        self, axis: Axes = None, *, keepdims: bool = False, **torch: Unpack[KeepDim]
    ) -> Tensor:
        """ln Σ eˣ."""
        return given(ops.logsumexp, torch)(self, axis, keepdims=keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False, **torch: Unpack[KeepDim]) -> Tensor:
        """Whether some element is true."""
        return given(ops.reductions.any, torch)(self, axis, keepdims=keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False, **torch: Unpack[KeepDim]) -> Tensor:
        """Whether every element is true."""
        return given(ops.reductions.all, torch)(self, axis, keepdims=keepdims)

    def argmax(
        self, axis: int | None = None, *, keepdims: bool = False, **torch: Unpack[KeepDim]
    ) -> Tensor:
        """The index of the first largest element."""
        return given(ops.argmax, torch)(self, axis, keepdims=keepdims)

    def argmin(
        self, axis: int | None = None, *, keepdims: bool = False, **torch: Unpack[KeepDim]
    ) -> Tensor:
        """The index of the first smallest element."""
        return given(ops.argmin, torch)(self, axis, keepdims=keepdims)

    def cumsum(self, axis: int | None = None, dtype: Cast = None, **torch: Unpack[Dim]) -> Tensor:
        """Running sums."""
        return given(ops.cumsum, torch)(self, axis, dtype)

    def norm(
        self,
        ord: float | str | None = None,
        axis: Axes = None,
        keepdims: bool = False,
        **torch: Unpack[Norm],
    ) -> Tensor:
        """A vector's or a matrix's norm, as `np.linalg.norm`."""
        length = given(ops.norm, torch)(self, ord, axis, keepdims)
        if ord is not None:
            warn_if_alike("norm", self, ord, axis)
        return length

    def softmax(self, axis: Axes = -1, **torch: Unpack[Dim]) -> Tensor:
        """eˣ / Σ eˣ."""
        return given(ops.reductions.softmax, torch)(self, axis)

    def log_softmax(self, axis: Axes = -1, **torch: Unpack[Dim]) -> Tensor:
        """x − ln Σ eˣ."""
        return given(ops.reductions.log_softmax, torch)(self, axis)
