"""Module: a function with parameters, which it finds in its own attributes."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ..autodiff import Tensor
from ..autodiff.internal import (
    MODE,
    SCOPE,
    Scope,
    TensorLike,
    as_plain_tensor,
    as_tensor,
    clear_grads,
    is_data,
    mark_changed,
    set_array,
)
from .arguments import flag
from .carried import Place, carried_by, in_graphs, is_plain, places_in
from .frames import Columns, check_columns
from .inputs import InputsLike
from .loading import Unmatched, loader
from .modes import is_training, overlaid, set_training
from .module_methods import ModuleMethods
from .predicting import prediction

_SWITCHING = threading.RLock()
"""Held while a model's own `train` has switched it, so that no thread switches it back too soon."""

_SEARCHED = (Tensor, dict, list, tuple)


class Parameter(Tensor):
    """A tensor that a module trains."""

    __slots__ = ()

    def __init__(
        self,
        data: TensorLike,
        requires_grad: bool = True,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(data, requires_grad, dtype, name)


class Module(ModuleMethods):
    """Subclass it, keep parameters and sub-modules in attributes, and write `forward`.

    Attributes are searched through plain lists, tuples and dicts. Any other leaf tensor found
    there, such as a running mean, is state too: saved and cast, but not trained. A tensor that
    `forward` leaves in an attribute that held nothing, such as its last activations, is not.

    Create a running statistic as a tensor in `__init__`. If it starts as an array or a number, it
    is saved only once `forward` has replaced it with a tensor, and loading a state that lacks it
    puts back its first value.
    """

    _columns: Columns = ()
    """The columns of the frame that it was fitted to."""

    _notes: frozenset[str] = frozenset()
    """The attributes in which `forward` leaves what it computed."""

    _initial: Mapping[str, Any] = {}
    """The array or number that each of those held first, if any. They are saved: see carried.py."""

    _stand_ins: frozenset[Tensor] = frozenset()
    """Under `functional_call`, the tensors that count as parameters, whether leaves or not."""

    @property
    def training(self) -> bool:
        """Whether dropout and batch statistics act as in training. `train` and `eval` set it."""
        return is_training(self)

    @training.setter
    def training(self, mode: bool) -> None:
        set_training(self, mode)

    @property
    def requires_grad(self) -> bool:
        """Setting it freezes or thaws every parameter. Until then, whether any needs a gradient."""
        if "requires_grad" in vars(self):
            return vars(self)["requires_grad"]  # type: ignore[no-any-return]
        return any(p.requires_grad for p in self.parameters())

    @requires_grad.setter
    def requires_grad(self, on: bool) -> None:
        vars(self)["requires_grad"] = on
        if not isinstance(on, int | np.bool_):  # a subclass's own setting, such as a list of names
            return
        for module in _modules_in(self):
            if isinstance(vars(module).get("requires_grad"), bool):
                vars(module)["requires_grad"] = on
        for p in self.parameters():
            if type(p) is Tensor and not on:  # frozen, it would no longer count as a parameter
                p.__class__ = Parameter
            p.requires_grad = bool(on) and p.dtype.kind == "f"

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if isinstance(old, Parameter) and not (value is None or _is_trained(value)):
            raise TypeError(
                f"{type(self).__name__}.{name} is a parameter, and a plain value in its place "
                f"would not be trained. Write {name}.data = value, or assign an nn.Parameter."
            )
        if name in self._is_saved:  # a buffer is state, whatever it held and wherever it is set
            value = None if value is None else as_tensor(value)
        elif isinstance(value, _SEARCHED):
            scope = SCOPE.get()
            if scope is None or scope.module is not self:
                if name in self._notes:
                    self._notes -= {name}
            elif name not in self._notes and not (isinstance(old, Tensor) or _is_filled(old)):
                self._notes |= {name}
                if isinstance(value, Tensor) and is_plain(old):
                    Place(self, name).keep_initial()
        if inference := MODE.get().inference:
            inference.before_setting(vars(self), name)
        super().__setattr__(name, value)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The module's output. Call the module itself, which turns data into tensors first."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, x).")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for x in args:
            if type(x) is not Tensor:
                self._check_columns(args[0])
                args = tuple([as_plain_tensor(x) if is_data(x) else x for x in args])
                break
        token = SCOPE.set(scope := Scope(self, SCOPE.get()))
        try:
            result = self.forward(*args, **kwargs) if kwargs else self.forward(*args)  # quicker
        finally:
            SCOPE.reset(token)
        for observer in MODE.get().observers:
            observer.called(scope, (args, kwargs), result)
        return result

    def _check_columns(self, x: Any) -> None:
        check_columns(type(self).__name__, self._columns, x)

    def _distinct(self, kind: type) -> list[tuple[str, Any]]:
        first: dict[int, tuple[str, Any]] = {}
        for path, member in members(self):
            if isinstance(member, kind):
                first.setdefault(id(member), (path, member))
        return list(first.values())

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module, under the name "", and each module inside it once."""
        return self._distinct(Module)

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Each parameter once, under its first name."""
        tensors = self._distinct(Tensor)
        return [(name, x) for name, x in tensors if _is_trained(x) or x in self._stand_ins]

    def parameters(self) -> list[Tensor]:
        """Each parameter once."""
        return [x for _, x in self.named_parameters()]

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot of the parameters and other state, by name."""
        return {path: x.detach() for path, x in (state_of(self) | carried_by(self)).items()}

    def load_state_dict(self, state: Mapping[str, TensorLike], strict: bool = True) -> Unmatched:
        """Copy the values in. If any name or shape does not fit, nothing changes.

        With `strict=False`, it warns of names that only one side has, and returns them.
        """
        return loader(state_of(self), places_in(self), state, strict)()

    def train(self, mode: bool = True) -> Self:
        """Switch training behaviour (dropout, batch statistics) on or off, throughout."""
        mode = flag("mode", mode)
        for _, module in self.named_modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Set every parameter's `.grad` to None, or else those that exist to zeros."""
        clear_grads(self.parameters(), set_to_none)

    def astype(self, dtype: DTypeLike) -> Self:
        """Cast every float tensor in place, so that optimizers keep their hold on them."""
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"A model computes in floats, such as 'float64', not {dtype!r}.")
        kept = {x for _, module in self.named_modules() for x in module._never_cast()}
        for _, x in self._distinct(Tensor):
            if x.dtype.kind == "f" and x.dtype != dtype and x not in kept:
                set_array(x, x.data.astype(dtype)[()])
                mark_changed([x])
                x.grad = x.grad
        for _, module in self.named_modules():
            for name in in_graphs(module):
                vars(module)[name] = vars(module)[name].astype(dtype, copy=False)
        return self

    def _never_cast(self) -> list[Tensor]:
        """The module's own tensors whose dtype `astype` leaves alone."""
        return []

    def predict(self, x: InputsLike) -> Any:
        """The output as an array, in evaluation mode, and with no graph unless `forward` needs one.

        `x` may be a tuple or dict of inputs, and several outputs come back nested as they were.
        Other threads go on seeing the model in its own mode.

        The graph starts where `forward` makes a tensor require a gradient. If it calls `backward`,
        or differentiates with respect to an older tensor such as a parameter, it is run again with
        a graph throughout. Its assignments to modules' attributes and to `.data` are undone first,
        but a `print` or a `log.append` before that point happens twice. No `.grad` changes.

        An override of `train` is called with False, and afterwards with the model's own mode. If
        `forward` hands a part to a worker thread, call `eval()` first: a RuntimeWarning tells of a
        part that is still training there.
        """
        return prediction(self, x)

    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON can hold them."""
        return {}

    def __repr__(self) -> str:
        return self._describe(())

    def _describe(self, above: tuple[Module, ...]) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in self._settings().items())
        children = {} if self in above else children_of(self)
        lines = [f"{path}: {child._describe((*above, self))}" for path, child in children.items()]
        body = "".join(f"\n{line}" for line in lines).replace("\n", "\n  ")
        return f"{type(self).__name__}({settings}{body}{chr(10) if lines else ''})"


# What the rest of the package asks of a module. As methods, they could clash with a subclass's own.


def members(module: Module, nested: bool = True) -> Iterator[tuple[str, Any]]:
    """Every module and leaf tensor by its dotted path, depth first. Shared ones recur."""
    pending: list[tuple[str, Any, tuple[int, ...], bool]] = [("", module, (), False)]
    kinds = (Module, *_SEARCHED)
    while pending:
        path, value, above, noted = pending.pop()
        notes: Collection[str] = ()
        if isinstance(value, Tensor):
            is_leaf = value.op is None or value in module._stand_ins
            if is_leaf and (not noted or isinstance(value, Parameter)):
                yield path, value
            continue
        if isinstance(value, Module):
            yield path, value
            if above and not nested:
                continue
            notes, noted = value._notes, False
            if value._is_saved:
                notes = {*notes, *in_graphs(value)}
            value, above = vars(value), (*above, id(value))
        above += (id(value),)
        items = list(value.items() if isinstance(value, dict) else enumerate(value))
        pending += [
            (f"{path}.{key}" if path else str(key), item, above, noted or key in notes)
            for key, item in reversed(items)
            if isinstance(item, kinds) and id(item) not in above
        ]


def children_of(module: Module) -> dict[str, Module]:
    """The modules directly inside it, by path."""
    inside = members(module, nested=False)
    return {path: x for path, x in inside if isinstance(x, Module) and x is not module}


def state_of(module: Module, *, transient: bool = False) -> dict[str, Tensor]:
    """Its parameters and other state, under each of their names. `transient` adds the unsaved."""
    state: dict[str, Tensor] = {}
    unsaved: set[str] = set()
    for path, x in members(module):
        if isinstance(x, Module):
            names = [name for name, is_saved in x._is_saved.items() if not (is_saved or transient)]
            unsaved.update(f"{path}.{name}" if path else name for name in names)
        elif path not in unsaved and state.setdefault(path, x) is not x:
            raise ValueError(f"Two tensors have the name {path!r}. Rename a key or attribute.")
    return state


def first_names(module: Module) -> dict[Tensor, str]:
    """Each tensor of its state, with the first name that it has."""
    return {x: name for name, x in reversed(state_of(module, transient=True).items())}


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Run a block in one mode throughout, and then give each module its own back."""
    modes, before = [(module, module.training) for module in _modules_in(model)], model.training
    try:
        model.train(training)
        yield
    finally:
        if before != training:
            model.train(bool(before))  # an override may have switched more than the flags
        for module, mode in modes:
            module.training = mode


@contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """Run a block in evaluation mode, which only this thread sees."""
    modules = _modules_in(model)
    plain = getattr(model.train, "__func__", None) is Module.train
    if plain and all(type(module).training is Module.training for module in modules):
        with overlaid(model, dict.fromkeys(map(id, modules), False)):
            yield
        return
    with _SWITCHING:  # an override may switch more than the flags, and that for every thread
        flags = {id(module): module.training for module in modules}
        switched = in_mode(model, False) if any(flags.values()) else nullcontext()
        with overlaid(model, flags), switched:
            yield


def _modules_in(model: Module) -> list[Module]:
    return [module for _, module in model.named_modules()]


def settings_of(module: Module) -> dict[str, Any]:
    """The constructor's arguments."""
    return module._settings()


def fitted_columns(module: Module) -> Columns:
    """The columns of the frame that it was fitted to."""
    return module._columns


def set_fitted_columns(module: Module, columns: Columns) -> None:
    module._columns = columns


def check_frame(module: Module, x: Any) -> None:
    """Refuse a frame that has the module's columns in another order."""
    module._check_columns(x)


def _is_trained(value: Any) -> bool:
    return isinstance(value, Parameter) or (isinstance(value, Tensor) and value.requires_grad)


def _is_filled(value: Any) -> bool:
    return isinstance(value, dict | list | tuple) and len(value) > 0
