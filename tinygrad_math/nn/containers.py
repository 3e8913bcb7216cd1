"""Modules in a list or by name. A plain list or dict does as well, but `tm.load` rebuilds these."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self, overload

from .layer import Container
from .module import Module


def _checked(container: Container, module: Any) -> Module:
    if not isinstance(module, Module):
        raise TypeError(
            f"{type(container).__name__} holds modules, not {module!r:.60}. Wrap a function in "
            "nn.Activation, and keep parameters in a plain list or dict."
        )
    return module


class ModuleList(Container):
    """A list of modules, which are its attributes "0", "1" and so on. It has no `forward`."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(() if modules is None else modules)

    def _list(self) -> list[Module]:
        return [module for key, module in vars(self).items() if key.isdigit()]

    def _become(self, modules: list[Module]) -> Self:
        numbered = {str(i): _checked(self, module) for i, module in enumerate(modules)}
        for i in range(len(modules), len(self)):
            del vars(self)[str(i)]
        vars(self).update(numbered)
        return self

    def __iter__(self) -> Iterator[Module]:
        return iter(self._list())

    def __len__(self) -> int:
        return len(self._list())

    @overload
    def __getitem__(self, index: int) -> Module: ...
    @overload
    def __getitem__(self, index: slice) -> ModuleList: ...
    def __getitem__(self, index: int | slice) -> Module:
        modules = self._list()
        return ModuleList(modules[index]) if isinstance(index, slice) else modules[index]

    def __setitem__(self, index: int, module: Module) -> None:
        modules = self._list()
        modules[operator.index(index)] = module
        self._become(modules)

    def __delitem__(self, index: int | slice) -> None:
        modules = self._list()
        del modules[index]
        self._become(modules)

    def __add__(self, modules: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *modules])

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        setattr(self, str(len(self)), _checked(self, module))
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add several at the end."""
        return self._become([*self, *modules])

    def insert(self, index: int, module: Module) -> None:
        """Add a module before that place."""
        modules = self._list()
        self._become([*modules[:index], module, *modules[index:]])


Named = Mapping[str, Module] | Iterable[tuple[str, Module]]


class ModuleDict(Container):
    """Modules by name, which are its attributes too. It has no `forward`."""

    def __init__(self, modules: Named | None = None) -> None:
        self.update({} if modules is None else modules)

    def _hold(self, children: Mapping[str, Module]) -> None:
        self.update(children)

    def _dict(self) -> dict[str, Module]:
        return {key: x for key, x in vars(self).items() if isinstance(x, Module)}

    def __iter__(self) -> Iterator[str]:
        return iter(self._dict())

    def __len__(self) -> int:
        return len(self._dict())

    def __contains__(self, key: object) -> bool:
        return key in self._dict()

    def __getitem__(self, key: str) -> Module:
        return self._dict()[key]

    def __setitem__(self, key: str, module: Module) -> None:
        if not isinstance(key, str) or not key or "." in key or hasattr(type(self), key):
            raise ValueError(
                f"ModuleDict cannot have the key {key!r:.60}. Choose a text with no dot that does "
                "not name one of a module's own attributes."
            )
        setattr(self, key, _checked(self, module))

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def keys(self) -> KeysView[str]:
        """The names, in the order in which they came."""
        return self._dict().keys()

    def values(self) -> ValuesView[Module]:
        """The modules."""
        return self._dict().values()

    def items(self) -> ItemsView[str, Module]:
        """Each name with its module."""
        return self._dict().items()

    def pop(self, key: str) -> Module:
        """Take a module out, and return it."""
        module = self[key]
        delattr(self, key)
        return module

    def update(self, modules: Named) -> None:
        """Add or replace modules, from a dict or from pairs."""
        for key, module in dict(modules).items():
            self[key] = module
