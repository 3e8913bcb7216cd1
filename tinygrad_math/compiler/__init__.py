"""`jit`: record a function, simplify and fuse its graph, build it as C, and replay it."""

from .compiled import NotCompiledWarning, jit

__all__ = ["NotCompiledWarning", "jit"]
