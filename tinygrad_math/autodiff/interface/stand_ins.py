"""The tensors that stand for the arguments of a recorded function."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..tensor import NO_ARGS, Tensor, as_tensor
from .arrays import to_array
from .torch_methods import TorchMethods
from .tree import is_data
from .weak import Weak, is_number, unwrapped, user_asks

AS_A_LIST = "Treating a list of numbers as a list"
A_FRAMES_OWN = "Using a data frame's own"
IN_PLACE = "Writing into an array argument"

_VALUE = vars(Tensor)["_value"]


def as_input(argument: Any) -> Tensor | None:
    """The tensor that stands for an argument of a recorded function, or None if it is static."""
    if isinstance(argument, Tensor):
        return argument
    if is_number(argument):
        number = Weak(argument)
        number.args = {"type": type(argument)}
        return number
    if isinstance(argument, list):
        return WeakList(argument, argument, []) if argument else None
    if isinstance(argument, np.generic | type) or not is_data(argument):
        return None
    return Labelled(argument, argument) if hasattr(argument, "iloc") else Tensor(argument)


def as_plain_tensor(data: Any) -> Tensor:
    """`as_tensor`, for data on its way to the user's code, which must see a tensor and no more."""
    return Tensor(data) if type(data) in (Copied, Labelled, WeakList) else as_tensor(data)


class WeakList(Weak):
    """A list of numbers. It does what a list can, such as `a + a`, and is otherwise a tensor."""

    __slots__ = ("_list", "_uses")

    def __init__(self, data: Any, items: list[Any], uses: list[str]) -> None:
        """The rows of a list share its `uses`. After the first, the list may have changed."""
        self._list, self._uses = items, uses
        super().__init__(data)

    @property
    def _value(self) -> Any:
        return to_array(self._list) if self._uses else _VALUE.__get__(self)

    @_value.setter
    def _value(self, value: Any) -> None:
        _VALUE.__set__(self, value)

    def _stands_for(self) -> Any:
        return self._list

    def original(self, how: str = AS_A_LIST) -> Any:
        if not self._uses:
            super().original(how)
            self._uses.append(how)
        return self._list

    def __len__(self) -> int:
        return len(self._list)

    def __bool__(self) -> bool:
        return bool(self._list)

    def __getitem__(self, key: Any) -> Any:
        key = key.item() if type(key) is Weak and not key.ndim else key
        if not isinstance(key, int | np.integer | slice):
            return super().__getitem__(key)
        item = self._list[key]
        if self._uses or (isinstance(item, list) and not item):
            return item
        if not isinstance(item, float | list):  # it may be a size or a flag
            return self.original()[key]
        part = super().__getitem__(key)
        return WeakList(part, item, self._uses) if isinstance(item, list) else part

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(list, name):
            raise AttributeError(f"A tensor has no attribute {name!r}.")
        return getattr(self.original(), name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return list, (self.original(),)


def _as_a_list(name: str, takes: Callable[[Any], bool]) -> Callable[..., Any]:
    def method(self: WeakList, *others: Any) -> Any:
        if others and not takes(unwrapped(others[0])):
            return getattr(Weak, name)(self, *others)
        items, others = self.original(), tuple(map(unwrapped, others))
        if name == "__radd__":
            return others[0] + items
        result = getattr(items, "copy" if name == "__copy__" else name)(*others)
        return name == "__ne__" if result is NotImplemented else result

    return method


_LIST_METHODS: dict[Callable[[Any], bool], str] = {
    lambda x: isinstance(x, list): "add radd iadd lt le gt ge",
    lambda x: isinstance(x, int): "mul rmul imul",
    lambda x: not hasattr(x, "__array__"): "eq ne contains",
    lambda x: True: "setitem delitem copy repr str",
}
for _takes, _names in _LIST_METHODS.items():
    for _name in _names.split():
        setattr(WeakList, f"__{_name}__", _as_a_list(f"__{_name}__", _takes))
WeakList.copy = WeakList.__copy__  # type: ignore[method-assign, assignment]


class Copied(Tensor):
    """An array, for as long as the call lasts. What writes into it also writes into the array."""

    __slots__ = ()

    @staticmethod
    def lend(tensor: Tensor, array: Any) -> None:
        tensor.__class__, tensor.args = Copied, {"array": array}

    @staticmethod
    def take_back(tensor: Tensor) -> None:
        vars(object)["__class__"].__set__(tensor, Tensor)
        tensor.args = NO_ARGS

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        asker = sys._getframe(1).f_globals.get("__name__", "")
        is_told = asker.partition(".")[0] not in ("tinygrad_math", "numpy", "pandas", "scipy")
        return np.ndarray if is_told else Copied


def _in_place(name: str) -> Callable[..., Any]:
    def method(self: Copied, *others: Any) -> Any:
        array = self.args["array"]
        if any(isinstance(x, Tensor) and x.requires_grad for x in others) or not user_asks():
            return getattr(Tensor, name)(self, *others)
        self._read(IN_PLACE)
        getattr(array, name)(*[x._value if isinstance(x, Tensor) else x for x in others])
        changed = Tensor(array)  # a new one, since graphs may hold this
        if name == "__setitem__":
            self.data = changed
        Copied.lend(changed, array)
        return changed

    return method


for _name in ("iadd", "isub", "imul", "itruediv", "ipow", "setitem"):
    setattr(Copied, f"__{_name}__", _in_place(f"__{_name}__"))


class Labelled(Tensor):
    """A data frame or a series. Where the user's code would get another answer from pandas than
    from a tensor, it gets that of pandas. A model can see its columns, to refuse another order."""

    def __init__(self, data: Any, frame: Any) -> None:
        super().__init__(data)
        self._frame = frame

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._frame, name):
            raise AttributeError(f"A tensor has no attribute {name!r}.")
        if name != "columns":  # which `jit` guards
            self._read(f"{A_FRAMES_OWN} .{name}")
        return getattr(self._frame, name)


def _as_pandas(name: str, *, is_arithmetic: bool) -> Callable[..., Any]:
    def method(self: Labelled, *others: Any, **options: Any) -> Any:
        on_tensor = partial(getattr(Tensor, name), self, *others, **options)
        given = [x._frame if isinstance(x, Labelled) else unwrapped(x) for x in others]
        if not user_asks() or any(isinstance(x, Tensor) for x in given):
            return on_tensor()
        try:
            result = getattr(self._frame, name)(*given, **options)
        except Exception:  # only a tensor can, as in x[:, 0]
            return on_tensor()
        aligns = any(hasattr(x, "iloc") and x is not self._frame for x in given)
        if is_arithmetic and not aligns:
            return Labelled(on_tensor(), result)
        self._read(f"{A_FRAMES_OWN} {name.strip('_')}")
        if hasattr(result, "iloc"):
            return Labelled(result, result)
        return Tensor(result) if isinstance(result, np.generic) else result

    return method


for _name in ("add", "sub", "mul", "truediv", "pow"):
    for _side in ("", "r", "i"):
        _method = _as_pandas(f"__{_side.strip('i')}{_name}__", is_arithmetic=True)
        setattr(Labelled, f"__{_side}{_name}__", _method)
for _name in "sum mean std var prod max min cumsum __getitem__ __iter__".split():  # noqa: SIM905
    setattr(Labelled, _name, _as_pandas(_name, is_arithmetic=False))


def _the_frames_own(name: str) -> property:
    return property(lambda self: self.__getattr__(name))


for _name in ("at", "argsort", "cumprod", "repeat", "round", "take"):  # pandas means other things
    setattr(Labelled, _name, _the_frames_own(_name))


def _the_frames_if_any(name: str) -> property:
    def get(self: Labelled) -> Any:
        is_own = hasattr(self._frame, name)
        return self.__getattr__(name) if is_own else getattr(super(Labelled, self), name)

    return property(get)


for _name in vars(TorchMethods):  # pandas has `pow` and `eq`, and a column may be named `t`
    if not _name.startswith("_"):
        setattr(Labelled, _name, _the_frames_if_any(_name))
