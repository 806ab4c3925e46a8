"""The one way that hot loops are compiled, and the way that settings reach them."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, ClassVar

import numba
import numpy as np
from numba.core import event
from numba.extending import overload

from trackweave.core.runtime.checked_arrays import CheckedArray
from trackweave.core.runtime.garbage import collector_paused
from trackweave.core.runtime.kernel_cache import KernelCache

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_SCALARS = {float: numba.float64, int: numba.int64, bool: numba.boolean}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, on first use, and keep the result on disk."""
    function.is_trackweave_kernel = True  # type: ignore[attr-defined]
    dispatcher = numba.njit(**{"nogil": True, **_OPTIONS, **options})(function)
    try:
        dispatcher._cache = KernelCache(function)
    except RuntimeError:  # numba found no folder that it can write to
        _notice.cache_is_writable = False
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is stored inside them, and compiles faster than they do."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return numba.njit(**options)(function)


def also_in_kernels(function: Callable[..., Any], for_numbers: Callable[..., Any] | None = None) -> Any:
    """Let kernels call a plain function, which Python can still call as it is. They may get a simpler one instead."""
    options: Any = {"forceinline": True, **_OPTIONS}
    overload(function, jit_options=options, strict=False)(lambda *_: for_numbers or function)
    return function


class FrameKernel:
    """A kernel that runs in every frame, where numba's choice of a signature would cost more than the work.

    The first `call` fixes each array's element type and dimensions. Every call checks them, and that the arrays are
    C-ordered. It keeps the GIL, which is cheaper for so short a call. It returns numbers only, and may create no
    array unless it is an `AllocatingFrameKernel`.
    """

    allocates: ClassVar[bool] = False

    def __init__(self, function: Callable[..., Any]) -> None:
        function = inspect.unwrap(function)  # it may be a static method
        self._declared = [_SCALARS.get(one.annotation) for one in inspect.signature(function).parameters.values()]
        self._dispatcher = kernel(function, nogil=False, _nrt=self.allocates)
        self.call: Callable[..., Any] = self._first_call

    def _first_call(self, *arguments: Any) -> Any:
        signature = tuple(
            scalar or CheckedArray(numba.from_dtype(value.dtype), value.ndim)
            for scalar, value in zip(self._declared, arguments, strict=True)
        )
        with collector_paused():
            compiled = self._dispatcher.compile(signature)
        returned = self._dispatcher.nopython_signatures[-1].return_type
        if any(isinstance(part, numba.types.Array) for part in getattr(returned, "types", [returned])):
            raise TypeError(f"the frame kernel {self._dispatcher.__name__} must not return an array")
        result = compiled(*arguments)
        self.call = compiled
        return result


class AllocatingFrameKernel(FrameKernel):
    allocates = True


def pack(**settings: float | int | bool) -> np.ndarray:
    """Bundle named settings as one record, the cheapest named argument that a kernel can take."""
    fields: Any = tuple((name, type(value)) for name, value in settings.items())
    return np.array([tuple(settings.values())], _record_type(fields))


@functools.cache
def _record_type(fields: tuple[tuple[str, type], ...]) -> np.dtype:
    """numba recognises a type that it has seen faster than an equal one."""
    return np.dtype(list(fields), align=True)


class _CompileNotice(event.Listener):
    """Says once why the first frame is slow."""

    cache_is_writable = True
    shown = False

    def on_start(self, compilation: Any) -> None:
        if self.shown or not hasattr(compilation.data["dispatcher"].py_func, "is_trackweave_kernel"):
            return
        self.shown = True
        outlook = (
            "later runs reuse the result"
            if self.cache_is_writable
            else "no cache folder is writable, so every run does this; set NUMBA_CACHE_DIR to one that is"
        )
        print(f"trackweave: compiling the tracking loops, which takes some seconds ({outlook})", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


_notice = _CompileNotice()
event.register("numba:compile", _notice)
