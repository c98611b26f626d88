"""Turns the arrays and files that a run starts from into what the library takes."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arguments import FilePath, loadable, whole_number
from ._complex import as_split, split
from ._errors import Error
from ._labels import Labelled

Loads = Mapping[str, ArrayLike | FilePath]
Names = str | Iterable[str]
Loaded = list[tuple[str, Labelled | FilePath]]
Start = tuple[Loaded, list[str], int]


def dtype_of(program: _native.Program, name: str | None = None) -> np.dtype[Any]:
    """The program's precision, or the type in which it reads the real numbers of `name`."""
    precision = program.precision() if name is None else program.precision_of(name)
    return np.dtype("float32" if precision == "f32" else "float64")


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def array_or_file(name: str, values: ArrayLike | FilePath, stored_as: DTypeLike) -> Labelled | FilePath:
    return values if isinstance(values, str | os.PathLike) else loadable(name, values, stored_as)


def _converted_type(program: _native.Program, name: str) -> DTypeLike:
    """For an array that the library cannot read in place. Its values must be rounded only once."""
    # The library refuses an unknown name, with the names that can be loaded.
    with suppress(Error):
        if program.type_of(name) == "f32":
            return np.float32
    return np.float64


def start_of(program: _native.Program, load: Loads | None, transpose: Names, first_step: int) -> Start:
    loaded = []
    for name, values in split(program, load or {}):
        loaded.append((name, array_or_file(name, values, _converted_type(program, name))))
    return loaded, as_split(program, listed(transpose), loaded), whole_number("start", first_step)
