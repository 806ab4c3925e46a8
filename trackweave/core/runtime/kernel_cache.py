"""Keeps compiled kernels on disk, filed under all that was compiled into them."""

import enum
import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from trackweave.core.runtime import checked_arrays

_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}  # their versions are numba's to watch
_ARGUMENT_CHECKS = inspect.getsource(checked_arrays)  # they are compiled into each frame kernel


class KernelCache(FunctionCache):
    """numba's own cache watches the kernel's file only, so it would serve old helpers and constants of other files."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it can compile, and SciPy with it: a third of a start from the cache."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        ingredients = "\n".join(_ingredients((self._py_func, _ARGUMENT_CHECKS), set()))
        return *super()._index_key(signature, codegen), hashlib.sha256(ingredients.encode()).hexdigest()


def _ingredients(value: Any, seen: set[FunctionType], names: tuple[str, ...] = ()) -> Iterator[str]:
    """Describe a function by its code, and by every function and constant that it names."""
    if hasattr(type(value), "compile") and hasattr(value, "py_func"):  # numba's wrapper of a helper or a kernel
        yield repr(sorted((key, sorted(set_to) if isinstance(set_to, set) else set_to)
                          for key, set_to in value.targetoptions.items()))  # fmt: skip
        value = value.py_func
    if isinstance(value, FunctionType):
        if value not in seen and value.__module__.partition(".")[0] not in _LIBRARIES:
            seen.add(value)
            codes = list(_with_nested(value.__code__))
            names = tuple(name for code in codes for name in code.co_names)
            for code in codes:
                yield repr((code.co_code, code.co_names, [c for c in code.co_consts if not isinstance(c, CodeType)]))
            named = [value.__globals__[name] for name in names if name in value.__globals__]
            for used in (*named, *(cell.cell_contents for cell in value.__closure__ or ()), value.__defaults__):
                yield from _ingredients(used, seen, names)
    elif isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] not in _LIBRARIES:
            for name in names:
                member = vars(value).get(name)
                yield from _ingredients(member, seen, tuple(other for other in names if other != name))
    elif isinstance(value, enum.EnumType):
        yield repr(list(value))
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape, value.tobytes()))
    elif isinstance(value, tuple):
        for item in value:
            yield from _ingredients(item, seen)
    elif isinstance(value, int | float | str | np.generic | np.dtype):
        yield repr(value)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)
