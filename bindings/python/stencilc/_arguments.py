"""Turns Python's values into what the library takes."""

import cmath
import math
import numbers
import operator
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._errors import Error
from ._labels import Labelled, labelled

FilePath = str | os.PathLike[str]
PictureRange = str | Sequence[float]

# `t`, the items of a list, the data axes of a record, and the axes of the grid.
MAX_AXES = 9
# The library reads arrays of these types in place.
NATIVE_TYPES = (np.float32, np.float64, np.float16, np.int16, np.uint8)


def setting_text(value: object) -> str:
    """An option as its flag spells it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, Iterable):
        return "x".join(map(str, value))
    return str(value)


def range_text(value: PictureRange | None) -> str | None:
    """As `--range` spells it. The library refuses what is neither a pair nor such a text."""
    if value is None or isinstance(value, str):
        return value
    return "..".join(repr(float(end)) for end in np.ravel(value))


def precision_text(precision: DTypeLike) -> str:
    if isinstance(precision, str):
        name = precision
    else:
        name = np.dtype(precision).name
    return {"float32": "f32", "float64": "f64"}.get(name, name)


def expression_text(name: str, value: object) -> str:
    """The value of a constant in the stencil language, to the last bit."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str):
        return value
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return repr(float(value))
    if isinstance(value, complex) and cmath.isfinite(value):
        return f"({value.real!r} + {value.imag!r}j)"
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(expression_text(name, item) for item in value)}]"
    raise Error(f"`{name}` cannot be defined as {value!r}: give a finite number, a list or the text of an expression")


def whole_number(name: str, value: object) -> int:
    # The abstract class is slow enough to show in a loop of short runs.
    if type(value) is int and 0 <= value < 2**64:
        return value
    if isinstance(value, numbers.Real) and 0 <= float(value) < 2**64 and value % 1 == 0:
        return operator.index(math.floor(value))
    raise Error(f"`{name}` cannot be {value!r}: it is a whole number from 0 to below 2^64")


def real_array(name: str, values: ArrayLike) -> Labelled:
    array = labelled(name, values)
    if array.values.dtype.kind == "c":
        raise Error(f"the values for `{name}` are complex, but it is real")
    if array.values.ndim > MAX_AXES:
        raise Error(f"the values for `{name}` have {array.values.ndim} axes, more than any field")
    return array


def loadable(name: str, values: ArrayLike, stored_as: DTypeLike) -> Labelled:
    """With the array itself if the library can read it in place, and else with a converted copy."""
    array = real_array(name, values)
    if array.values.dtype in NATIVE_TYPES and array.values.flags.aligned:
        return array
    return replace(array, values=array.values.astype(stored_as))
