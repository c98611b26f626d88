"""Compiles a program and runs it."""

import threading
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import FilePath, PictureRange, range_text, real_array, whole_number
from ._complex import is_complex, joined, split
from ._errors import Error
from ._gradient import GradientOptions, gradient
from ._history import History
from ._labels import Labelled, aligned, labelled_copy
from ._loading import Names, dtype_of
from ._notebook import Explanation, progress_bar
from ._report import Plan, Report, lazy_report, part_from, warn_of_nan
from ._snapshots import Snapshots

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Simulation:
    """The fields, scalars, records and step of one run, made by `stencilc.compile` or `Program.start`.

    While `run` is in progress, any other call that needs the state raises `Error`.
    """

    __module__ = "stencilc"

    def __init__(self, program: _native.Program, state: _native.Simulation, history: History) -> None:
        self._history = history
        self._program = program
        self._state = state

    def __getitem__(self, name: str) -> Any:
        """A view of a field, a tuple of views for a list, a scalar's value, or a copy of a record or a point set.

        A view may be kept for ever, and shows its field whenever no steps are running. A field that is computed over
        `t` has no storage, and gives a read-only table from `t = 0` to the end of the run.
        A complex field `z` gives a read-only copy, and its parts `z.real` and `z.imag` give views. A field of bf16, which
        NumPy lacks, gives a read-only copy in float32.
        """
        kind = self._program.kind(name)
        if is_complex(self._program, name):
            return self._joined(name, kind)
        if kind == "scalar":
            return self._state.scalar(name)
        if kind == "record":
            return self._state.get(name).astype(dtype_of(self._program, name), copy=False)
        self._history.lent.add(name)
        if kind == "list":
            return tuple(map(self._state.get, self._program.items(name)))
        return self._state.get(name)

    def _joined(self, name: str, kind: str) -> Any:
        if kind == "list":
            return tuple(self._joined(item, "field") for item in self._program.items(name))
        real_part, imaginary_part = self._program.parts(name)
        if kind != "field":
            return joined(self[real_part], self[imaginary_part])
        copy = joined(self._state.get(real_part), self._state.get(imaginary_part))
        copy.setflags(write=False)
        return copy

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        """Sets a scalar, or broadcasts to a field, or to a list as to an array with one more axis first.

        Axes that are named after the field's go there. Values are rounded as a step would store them. What started
        from it is not computed again.
        """
        kind = self._program.kind(name)
        if kind == "record":
            raise Error(f"`{name}` is a record, which only the program writes")
        if is_complex(self._program, name):
            # The values may be a view of the part that is written first.
            for part, array in split(self._program, {name: labelled_copy(name, values)}):
                self[part] = array
            return
        given = real_array(name, values)
        if kind == "scalar":
            if given.values.ndim > 0:
                raise Error(f"the values have the shape {given.values.shape}, but `{name}` is one number")
            self._state.set_scalar(name, float(given.values))
        else:
            self._set_fields(name, given)
        self._history.written.add(name)

    def _set_fields(self, name: str, given: Labelled) -> None:
        array = given.values
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            # Or these values would be put down to the steps since the last look.
            self.check_finite()
        shape = self._writable_shape(name)
        if given.axes:
            array = aligned(given, self._program.axis_names(name))
        try:
            if self._program.type_of(name) in ("f32", "f64"):
                self._write_views(name, array, shape)
            else:
                # NumPy would cut off fractions, and wrap round.
                self._state.assign(name, np.broadcast_to(_without_extra_axes(array, shape).astype(np.float64), shape))
        except ValueError:
            raise Error(f"the values have the shape {array.shape}, but `{name}` has the shape {shape}") from None

    def _writable_shape(self, name: str) -> tuple[int, ...]:
        try:
            return tuple(self._state.shape(name))
        except Error as refusal:
            if refusal.kind != "argument":
                raise
            raise Error(f"`{name}` can be given only at the start, with `load={{{name!r}: values}}`") from None

    def _write_views(self, name: str, array: NDArray[Any], shape: tuple[int, ...]) -> None:
        target = self[name]
        if not isinstance(target, tuple):
            target[...] = array
            return
        # The values may be a view of an item that is written before the others have read it.
        source = array.copy() if any(np.may_share_memory(array, item) for item in target) else array
        for item, each in zip(target, np.broadcast_to(source, shape), strict=True):
            item[...] = each

    def __iter__(self) -> Iterator[str]:
        """The names of the fields, lists, scalars, point sets and records."""
        return iter(self._program.names())

    def __repr__(self) -> str:
        grid = ", ".join(f"{axis} = {size}" for axis, size in self.grid.items())
        return f"<stencilc.Simulation of {', '.join(self)} on {grid}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a simulation cannot be pickled; send a stencilc.Program, or the path of a checkpoint")

    @property
    def grid(self) -> dict[str, int]:
        """The size of each axis."""
        return dict(self._program.grid())

    @property
    def axes(self) -> dict[str, int]:
        """The size of each data axis."""
        return dict(self._program.data_axes())

    def dims(self, name: str) -> tuple[str, ...]:
        """The names of the axes of a field, a list or a record, as in `xarray.DataArray(sim["u"], dims=sim.dims("u"))`."""
        return tuple(self._program.axis_names(name))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The program's precision: the type of each field that states none, and of each part of a complex one."""
        return dtype_of(self._program)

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

    def run(self, steps: int | None = None, *, progress: Callable[[int], object] | bool | None = None) -> Report:
        """Does `steps` steps (by default `steps_left`), or fewer if the program's `until` holds.

        Other Python threads run meanwhile. `progress` gets the steps done so far, at most every 50 ms. Ctrl-C, or an
        exception from `progress`, stops the run after a whole step. A later call goes on from there, bit for bit.
        A second Ctrl-C abandons a step with long loops, and the state can then be neither saved nor continued.
        `progress=True` shows a bar, in a notebook or a terminal, and needs the package tqdm.

        A step that makes NaN or infinity out of finite values is an `Error`, unless `allow_nan` is set.
        """
        steps = None if steps is None else whole_number("steps", steps)
        if steps is None and self.steps_left == 0:
            advice = "give a number of steps to go on, as in `run(100)`"
            warnings.warn(f"the run has no steps left at t = {self.step}; {advice}", RuntimeWarning, stacklevel=2)
        self._history.note_run()
        if progress is True:
            first = self.step
            with progress_bar(self.steps_left if steps is None else steps) as show:
                source, (broken, exhausted) = self._state.run(steps, show)
                show(self.step - first)
        else:
            tick = None if progress is False else progress
            if tick is None and threading.current_thread() is threading.main_thread():
                tick = _let_signals_in
            source, (broken, exhausted) = self._state.run(steps, tick)
        if broken:
            warn_of_nan(broken, stacklevel=2)
        for text in exhausted:
            # Without the count, so that Python shows it once in a loop of runs.
            warnings.warn(text.rpartition(",")[0], RuntimeWarning, stacklevel=2)
        return lazy_report(source, has_warned=bool(broken))

    def check_finite(self) -> None:
        """Raises if a step has made NaN or infinity out of finite values.

        `run` looks for that every few hundred steps, so after a long loop of short runs, the last steps may not have
        been looked at. This looks now, as saving does.
        """
        self._state.check_finite()

    def allow_nan(self, allow: bool = True) -> None:
        """Changes the keyword `allow_nan` from here on, so that a state that has blown up can be saved or run further."""
        self._state.allow_nan(allow)

    def gradient(self, *, wrt: Names, **options: "Unpack[GradientOptions]") -> tuple[float, dict[str, Any]]:
        """As `Program.gradient`: a whole run of its own, which leaves this simulation as it is.

        What this simulation was started with is loaded too, unless `load` replaces it. It raises `Error` if it was
        resumed, or if its fields and scalars were changed in a way that such a run would not see.
        """
        options["load"] = self._history.loads(self._state, options.get("load") or {})
        options.setdefault("start", self._history.first_step)
        return gradient(self._program, wrt, options)

    def explain(self) -> Explanation:
        """The model's analysis, and why this plan won. It is a string, which a notebook shows as tables."""
        return Explanation(*self._program.explain())

    def save(
        self, name: str, path: FilePath, *, range: PictureRange | None = None, sample_interval: float | None = None
    ) -> None:
        """Writes a field, a list, a plane "u[z=10]", a window "u[x=20..80 every 2]", a scalar or a record.

        The ending is .npy, .nc, .zarr, .csv, .sgy, .vti, .png or .gif. `range` is the scale of a picture, as in
        `(-1, 1)` or "99%". `sample_interval` is the seconds between the samples of a .sgy.

        A .nc or a .zarr keeps its other arrays, and takes several at once, as in "u, v".
        """
        self._state.save(name, path, (range_text(range), sample_interval))

    def snapshots(
        self, name: str, path: FilePath, *, range: PictureRange | None = None, sample_interval: float | None = None
    ) -> Snapshots:
        """As `save`, at each call of the result's `take`, and as `--every` does it.

        A .nc or a .zarr grows along `t`, a .gif becomes a movie, and a name with {t} gives a file for each step.
        """
        return Snapshots(self._state.snapshots(name, path, (range_text(range), sample_interval)))

    def checkpoint(self, path: FilePath) -> None:
        """Writes the whole state as an .npz, which `compile(..., resume=path)` goes on from."""
        self._state.checkpoint(path)


def _without_extra_axes(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """An assignment in NumPy drops first axes of size 1 that its target lacks."""
    while array.ndim > len(shape) and array.shape[0] == 1:
        array = array[0]
    return array


def _let_signals_in(steps_done: int) -> None:
    """Signal handlers run only in the main thread, and only when a run stops to report its progress."""
