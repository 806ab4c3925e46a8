"""An array type for numba that checks its argument in machine code, for a few nanoseconds.

numba's dispatcher costs about a quarter of a frame. Calling compiled code directly avoids that, but numba then takes
any array for the declared one. This type restores the check, through numba's extension API and NumPy's C ABI.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import boxing, cgutils
from numba.extending import NativeValue, lower_cast, models, register_model, unbox
from numba.np.numpy_support import as_dtype

_MOST_DIMENSIONS = 64
_C_CONTIGUOUS = 1
_FOREIGN_ORDER = ">" if sys.byteorder == "little" else "<"
_HEAD = ("head", ctypes.c_byte * object.__basicsize__)


class _PyArray(ctypes.Structure):
    """The start of NumPy's `PyArrayObject_fields`."""

    _fields_ = (
        _HEAD, ("data", ctypes.c_void_p), ("nd", ctypes.c_int), ("dimensions", ctypes.c_void_p),
        ("strides", ctypes.c_void_p), ("base", ctypes.c_void_p), ("descr", ctypes.c_void_p), ("flags", ctypes.c_int),
    )  # fmt: skip


class _PyDtype(ctypes.Structure):
    """The start of NumPy's `PyArray_Descr`."""

    _fields_ = (
        _HEAD, ("typeobj", ctypes.c_void_p), ("kind", ctypes.c_char), ("type", ctypes.c_char),
        ("byteorder", ctypes.c_char),
    )  # fmt: skip


class CheckedArray(types.Array):
    """A C-ordered array. A function that is given any other for it raises `TypeError`."""

    def __init__(self, element: Any, dimensions: int) -> None:
        super().__init__(element, dimensions, "C", name=f"checked({element}, {dimensions}d)")


register_model(CheckedArray)(models.ArrayModel)


@lower_cast(CheckedArray, types.Array)
def _as_plain_array(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


@unbox(CheckedArray)
def _unbox(expected: CheckedArray, value: Any, c: Any) -> NativeValue:
    builder = c.builder
    array = cgutils.alloca_once_value(builder, c.context.get_constant_null(expected))
    failed = cgutils.alloca_once_value(builder, cgutils.true_bit)
    with builder.if_then(_is_array(value, c)), builder.if_then(_matches(expected, value, builder)):
        native = boxing.unbox_array(expected, value, c)  # this compares the sizes of the elements
        builder.store(native.value, array)
        builder.store(native.is_error, failed)
    with builder.if_then(builder.load(failed), likely=False):
        dtype = as_dtype(expected.dtype)
        wanted = f"a C-ordered {expected.ndim}-dimensional array of {'records' if dtype.names else dtype}"
        c.pyapi.err_set_string("PyExc_TypeError", f"compiled code needs {wanted}, and was given something else")
    return NativeValue(builder.load(array), is_error=builder.load(failed))


def _is_array(value: Any, c: Any) -> Any:
    """numba's adaptor fails for other objects. It gets room for any array's shape and strides."""
    room = cgutils.alloca_once(c.builder, c.context.get_value_type(types.Array(types.int8, _MOST_DIMENSIONS, "A")))
    signature = ir.FunctionType(ir.IntType(32), [c.pyapi.pyobj, cgutils.voidptr_t])
    adapt = cgutils.get_or_insert_function(c.builder.module, signature, "numba_adapt_ndarray")
    return cgutils.is_null(c.builder, c.builder.call(adapt, [value, c.builder.bitcast(room, cgutils.voidptr_t)]))


def _matches(expected: CheckedArray, array: Any, builder: Any) -> Any:
    def read(owner: Any, field: Any, kind: Any) -> Any:
        return builder.load(cgutils.pointer_add(builder, owner, field.offset, kind.as_pointer()))

    whole, byte = ir.IntType(32), ir.IntType(8)
    dtype, kind = read(array, _PyArray.descr, cgutils.voidptr_t), np.dtype(as_dtype(expected.dtype)).kind
    order = builder.and_(read(array, _PyArray.flags, whole), whole(_C_CONTIGUOUS))
    matches = builder.icmp_unsigned("==", order, whole(_C_CONTIGUOUS))
    for comparison, found, wanted in (
        ("==", read(array, _PyArray.nd, whole), whole(expected.ndim)),
        ("==", read(dtype, _PyDtype.kind, byte), byte(ord(kind))),
        ("!=", read(dtype, _PyDtype.byteorder, byte), byte(ord(_FOREIGN_ORDER))),
    ):
        matches = builder.and_(matches, builder.icmp_unsigned(comparison, found, wanted))
    return matches
