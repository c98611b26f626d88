"""Compiles a program and runs it."""

import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._arguments import expression_text, loadable, precision_text, real_array, setting_text, whole_number
from ._errors import Error, ProgramWarning
from ._report import Plan, Report, lazy_report, part_from, warn_of_nan

FilePath = str | os.PathLike[str]
Extents = int | Sequence[int] | str


class Simulation:
    """The fields, scalars, records and step of one run, made by `stencilc.compile`.

    While `run` is in progress, any other call that needs the state raises `Error`.
    """

    __module__ = "stencilc"

    def __init__(self, program: _native.Program, state: _native.Simulation) -> None:
        self._program = program
        self._state = state
        self._fields, self._lists, self._scalars, self._points, self._records = program.names()

    def __getitem__(self, name: str) -> Any:
        """A view of a field, a tuple of views for a list, a scalar's value, or a copy of a record or a point set.

        A view may be kept for ever, and shows its field whenever no steps are running. A field that is computed over
        `t` has no storage, and gives a read-only table from `t = 0` to the end of the run.
        """
        if name in self._scalars:
            return self._state.scalar(name)
        if name in self._lists:
            return tuple(map(self._state.get, self._program.items(name)))
        array = self._state.get(name)
        is_samples = name in self._records and array.ndim == 2
        return array.astype(self.dtype, copy=False) if is_samples else array

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        """Sets a scalar, or broadcasts to a field, or to a list as to an array with one more axis first.

        What started from it is not computed again.
        """
        target, array = self[name], real_array(name, values)
        if name in self._scalars:
            if array.ndim > 0:
                raise Error(f"the values have the shape {array.shape}, but `{name}` is one number")
            self._state.set_scalar(name, float(array))
            return
        if name in self._records:
            raise Error(f"`{name}` is a record, which only the program writes")
        is_list = name in self._lists
        first = target[0] if is_list else target
        if not first.flags.writeable:
            raise Error(f"`{name}` can be given only at the start, with `load={{{name!r}: values}}`")
        shape = (len(target), *first.shape) if is_list else first.shape
        try:
            if is_list:
                # The values may be a view of an item that is written before the others have read it.
                source = array.copy() if any(np.may_share_memory(array, item) for item in target) else array
                for item, each in zip(target, np.broadcast_to(source, shape), strict=True):
                    item[...] = each
            else:
                target[...] = array
        except ValueError:
            raise Error(f"the values have the shape {array.shape}, but `{name}` has the shape {shape}") from None

    def __iter__(self) -> Iterator[str]:
        """The names of the fields, lists, scalars, point sets and records."""
        return iter(self._fields + self._lists + self._scalars + self._points + self._records)

    def __repr__(self) -> str:
        grid = ", ".join(f"{axis} = {size}" for axis, size in self.grid.items())
        return f"<stencilc.Simulation of {', '.join(self)} on {grid}>"

    @property
    def grid(self) -> dict[str, int]:
        """The size of each axis."""
        return dict(self._program.grid())

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of every field."""
        return _dtype(self._program)

    @property
    def plan(self) -> Plan:
        """How the program is run."""
        return part_from(Plan, self._program.plan())

    @property
    def step(self) -> int:
        """The `t` of the next step."""
        return self._state.step()

    @property
    def steps_left(self) -> int:
        """What remains of the program's `steps`; none once its `until` has held."""
        return self._state.steps_left()

    def run(self, steps: int | None = None, *, progress: Callable[[int], object] | None = None) -> Report:
        """Does `steps` steps (by default `steps_left`), or fewer if the program's `until` holds.

        Other Python threads run meanwhile. `progress` gets the steps done so far, at most every 50 ms. Ctrl-C, or an
        exception from `progress`, stops the run after a whole step. A later call goes on from there, bit for bit.
        A second Ctrl-C abandons a step with long loops, and the state can then be neither saved nor continued.
        """
        if progress is None and threading.current_thread() is threading.main_thread():
            progress = _let_signals_in
        source, broken = self._state.run(None if steps is None else whole_number("steps", steps), progress)
        if broken:
            warn_of_nan(broken, stacklevel=2)
        return lazy_report(source, has_warned=bool(broken))

    def explain(self) -> str:
        """The model's analysis, and why this plan won."""
        return self._program.explain()

    def save(self, name: str, path: FilePath) -> None:
        """Writes a field, a list, a plane such as "u[z=10]", a scalar or a record, as .npy, .png, .csv or .vti."""
        self._state.save(name, path)

    def checkpoint(self, path: FilePath) -> None:
        """Writes the whole state as an .npz, which `compile(..., resume=path)` goes on from."""
        self._state.checkpoint(path)


def _let_signals_in(steps_done: int) -> None:
    """Signal handlers run only in the main thread, and only when a run stops to report its progress."""


def _dtype(program: _native.Program) -> np.dtype[Any]:
    return np.dtype("float32" if program.precision() == "f32" else "float64")


def compile(
    source: FilePath,
    *,
    size: Extents | None = None,
    steps: int | None = None,
    precision: DTypeLike | None = None,
    defines: Mapping[str, ArrayLike] | None = None,
    strict: bool = False,
    load: Mapping[str, ArrayLike | FilePath] | None = None,
    start: int = 0,
    resume: FilePath | None = None,
    threads: int | None = None,
    backend: Literal["auto", "native", "cranelift", "reference"] | None = None,
    simd: Literal["auto", "scalar", 128, 256, 512] | None = None,
    block: Extents | None = None,
    time_block: int | None = None,
    tile: Extents | None = None,
    strip: int | None = None,
    unroll: Extents | None = None,
    split: Extents | None = None,
    stores: Literal["auto", "ordinary", "streaming"] | None = None,
    shuffles: bool | None = None,
    prefetch: bool | None = None,
    machine: FilePath | None = None,
) -> Simulation:
    """Compiles a program, given as text or as a `pathlib.Path`, and gives its fields their start values.

    The keywords are the flags of `stencilc run`. `defines` replaces constants and the start values of scalars with
    numbers, lists or the text of expressions. `load` starts fields, lists, scalars and point sets from arrays or .npy
    files, and start values that read them see what was loaded. `resume` goes on from a checkpoint instead. The
    keywords from `threads` on change only the speed.

    The first call on a machine takes a few seconds more, to calibrate it.
    """
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"the source is a str or a pathlib.Path, not {type(source).__name__}")
    if isinstance(source, str) and re.fullmatch(r"[^\n{]*\.stencil", source):
        raise Error(f"a string is the text of a program; for a file, pass pathlib.Path({source!r})")
    first_step = whole_number("start", start)
    settings = {
        "size": size,
        "steps": steps,
        "precision": None if precision is None else precision_text(precision),
        "strict": bool(strict),
        "threads": threads,
        "backend": backend,
        "simd": simd,
        "block": block,
        "time_block": time_block,
        "tile": tile,
        "strip": strip,
        "unroll": unroll,
        "split": split,
        "stores": stores,
        "shuffles": shuffles,
        "prefetch": prefetch,
        "machine": machine,
    }
    program = _native.Program(
        source,
        [(name, setting_text(value)) for name, value in settings.items() if value is not None],
        [(name, expression_text(name, value)) for name, value in (defines or {}).items()],
    )
    if text := program.warnings():
        warnings.warn(text, ProgramWarning, stacklevel=2)
    if set_aside := _native.host_warning():
        warnings.warn(set_aside, RuntimeWarning, stacklevel=2)

    _, _, scalars, points, _ = program.names()
    inputs: list[tuple[str, NDArray[Any] | FilePath]] = []
    for name, values in (load or {}).items():
        if isinstance(values, str | os.PathLike):
            inputs.append((name, values))
        else:
            inputs.append((name, loadable(name, values, np.float64 if name in scalars + points else _dtype(program))))
    return Simulation(program, program.start(inputs, first_step, resume))
