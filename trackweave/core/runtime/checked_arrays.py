"""An array type for numba that checks its argument in machine code, for a few nanoseconds.

numba's dispatcher costs about a quarter of a frame. Calling compiled code directly avoids that, but numba then takes
any array for the declared one. This type restores the check, through numba's extension API and NumPy's C ABI.
"""

import ctypes
import functools
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, lower_cast, models, register_model, unbox
from numba.np.numpy_support import as_dtype

_NDARRAY = "trackweave_ndarray_type"  # a symbol, since cached code cannot hold an address
binding.add_symbol(_NDARRAY, id(np.ndarray))

_BYTE, _INT, _SIZE, _POINTER = cgutils.int8_t, cgutils.int32_t, cgutils.intp_t, cgutils.voidptr_t
_TYPE_OFFSET = object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)  # an object's head ends with its type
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
    """The start of NumPy 2's `PyArray_Descr`."""

    _fields_ = (
        _HEAD, ("typeobj", ctypes.c_void_p), ("kind", ctypes.c_char), ("type", ctypes.c_char),
        ("byteorder", ctypes.c_char), ("former_flags", ctypes.c_char), ("type_num", ctypes.c_int),
        ("flags", ctypes.c_uint64), ("elsize", ctypes.c_ssize_t),
    )  # fmt: skip


class CheckedArray(types.Array):
    """A C-ordered array. A function that is given any other for it raises `TypeError`."""

    def __init__(self, element: Any, dimensions: int) -> None:
        super().__init__(element, dimensions, "C", name=f"checked({element}, {dimensions}d)")


@register_model(CheckedArray)
class _BorrowedArray(models.ArrayModel):
    def traverse(self, builder: Any) -> list[Any]:
        """There is nothing in it whose references need counting."""
        return []


@lower_cast(CheckedArray, types.Array)
def _as_plain_array(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


@unbox(CheckedArray)
def _unbox(expected: CheckedArray, value: Any, c: Any) -> NativeValue:
    """The array is borrowed for the call, with no count of references, so a kernel must not return it."""
    builder, dtype = c.builder, np.dtype(as_dtype(expected.dtype))
    array = c.context.make_array(expected)(c.context, builder)
    failed = cgutils.alloca_once_value(builder, cgutils.true_bit)

    def read(owner: Any, offset: int, kind: Any) -> Any:
        return builder.load(cgutils.pointer_add(builder, owner, offset, kind.as_pointer()))

    def read_all(field: Any) -> Any:
        return read(read(value, field.offset, _POINTER), 0, ir.ArrayType(_SIZE, expected.ndim))

    ndarray = builder.module.globals.get(_NDARRAY) or ir.GlobalVariable(builder.module, _BYTE, _NDARRAY)
    with builder.if_then(builder.icmp_unsigned("==", read(value, _TYPE_OFFSET, _POINTER), ndarray), likely=True):
        descr, flags = read(value, _PyArray.descr.offset, _POINTER), read(value, _PyArray.flags.offset, _INT)
        tests = [
            builder.icmp_unsigned("==", builder.and_(flags, _INT(_C_CONTIGUOUS)), _INT(_C_CONTIGUOUS)),
            builder.icmp_unsigned("==", read(value, _PyArray.nd.offset, _INT), _INT(expected.ndim)),
            builder.icmp_unsigned("==", read(descr, _PyDtype.kind.offset, _BYTE), _BYTE(ord(dtype.kind))),
            builder.icmp_unsigned("==", read(descr, _PyDtype.elsize.offset, _SIZE), _SIZE(dtype.itemsize)),
            builder.icmp_unsigned("!=", read(descr, _PyDtype.byteorder.offset, _BYTE), _BYTE(ord(_FOREIGN_ORDER))),
        ]
        with builder.if_then(functools.reduce(builder.and_, tests), likely=True):
            data = read(value, _PyArray.data.offset, array.data.type)
            shape, strides = read_all(_PyArray.dimensions), read_all(_PyArray.strides)
            c.context.populate_array(
                array, data=data, shape=shape, strides=strides, itemsize=dtype.itemsize, meminfo=None
            )
            builder.store(cgutils.false_bit, failed)
    with builder.if_then(builder.load(failed), likely=False):
        wanted = f"a C-ordered {expected.ndim}-dimensional array of {'records' if dtype.names else dtype}"
        c.pyapi.err_set_string("PyExc_TypeError", f"compiled code needs {wanted}, and was given something else")
    return NativeValue(array._getvalue(), is_error=builder.load(failed))
