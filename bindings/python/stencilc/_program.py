"""Compiles a program once, for any number of runs in any number of processes."""

import functools
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arguments import FilePath, expression_text, precision_text, setting_text
from ._errors import Error, ProgramWarning
from ._gradient import GradientOptions, gradient
from ._history import History
from ._loading import Loads, Names, start_of
from ._notebook import Explanation
from ._report import Plan, part_from
from ._simulation import Simulation

if TYPE_CHECKING:
    from typing_extensions import Unpack

Extents = int | Sequence[int] | str

# A worker gets the program again with each task, and keeps so many.
KEPT_IN_A_WORKER = 8


class Options(TypedDict, total=False):
    """The flags of `stencilc run` that a program is compiled under. Those from `threads` on change only the speed."""

    size: Extents | None
    steps: int | None
    precision: DTypeLike | None
    defines: Mapping[str, ArrayLike] | None
    strict: bool
    allow_nan: bool
    stop_on_nan: bool
    locate_nan: bool
    threads: int | None
    backend: Literal["auto", "native", "cranelift", "reference"] | None
    simd: Literal["auto", "scalar", 128, 256, 512] | None
    block: Extents | None
    time_block: int | None
    tile: Extents | None
    strip: int | None
    unroll: Extents | None
    split: Extents | None
    stores: Literal["auto", "ordinary", "streaming"] | None
    tailor: bool | None
    shuffles: bool | None
    prefetch: bool | None
    preload: bool | None
    schedule: Literal["auto", "balanced", "fused", "split", "recomputed", "buffered"] | None
    machine: FilePath | None


@dataclass(frozen=True)
class _Recipe:
    """All that another process needs to compile the same program."""

    source: tuple[str, str]
    """Its name and its text."""
    settings: tuple[tuple[str, str], ...]
    defines: tuple[tuple[str, str], ...]


class Program:
    """A compiled program, from text or a `pathlib.Path`, which starts any number of simulations on any threads.

    `defines` replaces constants, the sizes of data axes and the start values of scalars with numbers, lists or the text
    of expressions.

    A pickle holds the text and the options. Each process that gets one compiles it once, for its own CPU, and gives the
    same bits. The first compile on a machine takes a few seconds more, to calibrate it.
    """

    __module__ = "stencilc"

    def __init__(self, source: FilePath, **options: "Unpack[Options]") -> None:
        self._compile(source, options)

    def _compile(self, source: FilePath, options: Options) -> None:
        if not isinstance(source, str | os.PathLike):
            raise TypeError(f"the source is a str or a pathlib.Path, not {type(source).__name__}")
        if isinstance(source, str) and re.fullmatch(r"[^\n{]*\.stencil", source):
            raise Error(f"a string is the text of a program; for a file, pass pathlib.Path({source!r})")
        if unknown := [name for name in options if name not in Options.__annotations__]:
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        defines = tuple((name, expression_text(name, value)) for name, value in given.pop("defines", {}).items())
        if "precision" in given:
            given["precision"] = precision_text(given["precision"])
        given["strict"] = bool(given.get("strict"))
        settings = tuple((name, setting_text(value)) for name, value in given.items())

        compiled = _native.Program.compile(source, settings, defines)
        self._recipe, self._compiled = _Recipe(compiled.source(), settings, defines), compiled
        if text := compiled.warnings():
            warnings.warn(text, ProgramWarning, stacklevel=3)
        if set_aside := _native.host_warning():
            warnings.warn(set_aside, RuntimeWarning, stacklevel=3)

    def __getstate__(self) -> _Recipe:
        return self._recipe

    def __setstate__(self, recipe: _Recipe) -> None:
        self._recipe = recipe

    @functools.cached_property
    def _compiled(self) -> _native.Program:
        """An unpickled program waits until it is used, so a scheduler that only passes it on compiles nothing."""
        return _compile_in_worker(self._recipe)

    def __repr__(self) -> str:
        return f"<stencilc.Program {self._recipe.source[0]}>"

    @property
    def grid(self) -> dict[str, int]:
        """The size of each axis."""
        return dict(self._compiled.grid())

    @property
    def axes(self) -> dict[str, int]:
        """The size of each data axis."""
        return dict(self._compiled.data_axes())

    def dims(self, name: str) -> tuple[str, ...]:
        """As `Simulation.dims`."""
        return tuple(self._compiled.axis_names(name))

    @property
    def plan(self) -> Plan:
        """How it is run."""
        return part_from(Plan, self._compiled.plan())

    def explain(self) -> Explanation:
        """As `Simulation.explain`."""
        return Explanation(*self._compiled.explain())

    def start(
        self,
        *,
        load: Loads | None = None,
        transpose: Names = (),
        start: int = 0,
        resume: FilePath | None = None,
    ) -> Simulation:
        """Allocates the fields and gives them their start values. It compiles nothing.

        `load` starts fields, lists, scalars and point sets from arrays or from files, as `--load` takes them, and start
        values that read them see what was loaded. Those named in `transpose` have their axes in the opposite order.
        `start` is the first step's `t`. `resume` goes on from a checkpoint instead.
        """
        program, inputs = self._compiled, start_of(self._compiled, load, transpose, start)
        history = History(program, list(load or {}), inputs[2], is_resumed=resume is not None)
        return Simulation(program, program.start(inputs, resume), history)

    def gradient(self, *, wrt: Names, **options: "Unpack[GradientOptions]") -> tuple[float, dict[str, Any]]:
        """Does a whole run, and gives an objective and its derivative by the start value of each name in `wrt`.

        The objective adds all values of each name in `sum`, the values times the weights in `dot`, and half the squares
        of the values minus the data in `fit`. A name there is a record, or a field, a list or a scalar as the run
        leaves it. `load`, `transpose` and `start` are as for `start`, and `dot` and `fit` take files as `load` does.

        `memory` bounds the stored states, in bytes or as in "2G". `progress` gets the steps done in both directions and
        how many there will be; True shows a bar. A second call with the same names compiles nothing.
        """
        return gradient(self._compiled, wrt, options)


@functools.lru_cache(maxsize=KEPT_IN_A_WORKER)
def _compile_in_worker(recipe: _Recipe) -> _native.Program:
    return _native.Program.compile(recipe.source, recipe.settings, recipe.defines)


def compile(
    source: FilePath,
    *,
    load: Loads | None = None,
    transpose: Names = (),
    start: int = 0,
    resume: FilePath | None = None,
    **options: "Unpack[Options]",
) -> Simulation:
    """Compiles a program, given as text or as a `pathlib.Path`, and starts one simulation of it.

    It is `Program(source, **options).start(load=load, ...)`. The keywords are the flags of `stencilc run`: `size`,
    `steps`, `precision`, `defines` and `strict`, and those of the plan, such as `threads` and `time_block`.
    """
    # Not through `__init__`, so that warnings point at the caller from both.
    program = object.__new__(Program)
    program._compile(source, options)
    return program.start(load=load, transpose=transpose, start=start, resume=resume)
