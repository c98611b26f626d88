"""The library holds the two parts of what is complex as real arrays. This takes NumPy's apart, and joins them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from . import _native
from ._errors import Error
from ._labels import labelled


def is_complex(program: _native.Program, name: str) -> bool:
    return len(program.parts(name)) == 2


def parts_of(program: _native.Program, names: Iterable[str]) -> list[str]:
    return [part for name in names for part in program.parts(name)]


def split(program: _native.Program, given: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """With an array for each part in place of one for what is complex. The library reads a file's parts itself."""
    entries: list[tuple[str, Any]] = []
    for name, values in given.items():
        if not is_complex(program, name) or isinstance(values, str | os.PathLike):
            entries.append((name, values))
            continue
        if twice := [part for part in program.parts(name) if part in given]:
            raise Error(f"`{twice[0]}` is given twice, since it is a part of `{name}`")
        array = labelled(name, values)
        for part, numbers in zip(program.parts(name), (array.values.real, array.values.imag), strict=True):
            entries.append((part, replace(array, values=numbers)))
    return entries


def as_split(program: _native.Program, names: Iterable[str], entries: Iterable[tuple[str, Any]]) -> list[str]:
    """What became of `names` in the `entries` that `split` gave."""
    present = {name for name, _ in entries}
    return [part for name in names for part in ([name] if name in present else program.parts(name))]


def joined(real: Any, imaginary: Any) -> Any:
    """One number, or a new array."""
    if isinstance(real, float):
        return complex(real, imaginary)
    array = np.array(real, np.result_type(real, np.complex64))
    array.imag = imaginary
    return array
