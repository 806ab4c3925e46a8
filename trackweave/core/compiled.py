"""The one way that hot loops are compiled, and the way that settings reach them."""

import sys
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import event

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and keep the result on disk."""
    function.is_trackweave_kernel = True  # type: ignore[attr-defined]
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # numba found no folder that it can write to
        _notice.cache_is_writable = False
        return numba.njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is stored inside them, and compiles faster than they do."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def pack(**settings: float | int | bool) -> np.ndarray:
    """Bundle named settings as one record, the cheapest named argument that a kernel can take."""
    fields = [(name, type(value)) for name, value in settings.items()]
    return np.array([tuple(settings.values())], np.dtype(fields, align=True))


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
