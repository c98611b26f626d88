"""Differentiates a whole run."""

import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from . import _native
from ._arguments import whole_number
from ._complex import as_split, joined, parts_of, split
from ._loading import Loaded, Loads, Names, Start, array_or_file, listed, start_of
from ._notebook import progress_bar


class GradientOptions(TypedDict, total=False):
    """The flags of `stencilc gradient`."""

    load: Loads | None
    transpose: Names
    start: int
    sum: Names
    dot: Loads | None
    fit: Loads | None
    memory: int | str | None
    steps: int | None
    progress: Callable[[int, int], object] | bool | None


@dataclass(frozen=True)
class Request:
    """What the library reads."""

    start: Start
    sum: list[str]
    dot: Loaded
    fit: Loaded
    transposed: list[str]
    wrt: list[str]
    memory: str | None
    steps: int | None


def _transposed_terms(program: _native.Program, names: list[str], kinds: list[Loaded]) -> list[str]:
    """A name may have a file in one kind of term, and an array for each part in the other."""
    return [name for terms in kinds for name in as_split(program, names, terms) if name in dict(terms)]


def _request(program: _native.Program, wrt: Names, options: GradientOptions) -> Request:
    if unknown := [name for name in options if name not in GradientOptions.__annotations__]:
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    dot, fit = (
        [(name, array_or_file(name, values, np.float64)) for name, values in split(program, terms or {})]
        for terms in (options.get("dot"), options.get("fit"))
    )
    load, transpose = options.get("load") or {}, listed(options.get("transpose", ()))
    of_terms = [name for name in transpose if name in (options.get("dot") or {}) or name in (options.get("fit") or {})]
    of_inputs = [name for name in transpose if name in load or name not in of_terms]
    memory, steps = options.get("memory"), options.get("steps")
    return Request(
        start=start_of(program, load, of_inputs, options.get("start", 0)),
        sum=listed(options.get("sum", ())),
        dot=dot,
        fit=fit,
        transposed=_transposed_terms(program, of_terms, [dot, fit]),
        wrt=parts_of(program, listed(wrt)),
        memory=None if memory is None else str(memory),
        steps=None if steps is None else whole_number("steps", steps),
    )


def gradient(program: _native.Program, wrt: Names, options: GradientOptions) -> tuple[float, dict[str, Any]]:
    wrt = listed(wrt)
    request, progress = _request(program, wrt, options), options.get("progress")
    with ExitStack() as stack:
        tick = stack.enter_context(progress_bar(None)) if progress is True else progress or None
        if tick is None and threading.current_thread() is threading.main_thread():
            tick = _let_signals_in
        objective, derivatives, is_finite = program.gradient(request, tick)
    if not is_finite:
        warnings.warn("the objective or a derivative holds NaN or infinity", RuntimeWarning, stacklevel=3)
    by_part = dict(zip(request.wrt, derivatives, strict=True))
    by_name = {}
    for name in wrt:
        parts = [by_part[part] for part in program.parts(name)]
        by_name[name] = joined(*parts) if len(parts) == 2 else parts[0]
    return objective, by_name


def _let_signals_in(done: int, steps: int) -> None:
    """Signal handlers run only when the library stops to report its progress."""
