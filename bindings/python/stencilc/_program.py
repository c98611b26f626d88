"""Compiles a program once, for any number of runs in any number of processes."""

import functools
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._arguments import FilePath, expression_text, loadable, precision_text, setting_text, whole_number
from ._errors import Error, ProgramWarning
from ._notebook import Explanation
from ._report import Plan, part_from
from ._simulation import Simulation, dtype_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Extents = int | Sequence[int] | str
Loads = Mapping[str, ArrayLike | FilePath]

# A worker gets the program again with each task, and keeps so many.
KEPT_IN_A_WORKER = 8


class Options(TypedDict, total=False):
    """The flags of `stencilc run` that a program is compiled under. Those from `threads` on change only the speed."""

    size: Extents | None
    steps: int | None
    precision: DTypeLike | None
    defines: Mapping[str, ArrayLike] | None
    strict: bool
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
    shuffles: bool | None
    prefetch: bool | None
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

    `defines` replaces constants and the start values of scalars with numbers, lists or the text of expressions.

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

        compiled = _native.Program(source, settings, defines)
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
        transpose: str | Iterable[str] = (),
        start: int = 0,
        resume: FilePath | None = None,
    ) -> Simulation:
        """Allocates the fields and gives them their start values. It compiles nothing.

        `load` starts fields, lists, scalars and point sets from arrays or from files, as `--load` takes them, and start
        values that read them see what was loaded. Those named in `transpose` have their axes in the opposite order.
        `start` is the first step's `t`. `resume` goes on from a checkpoint instead.
        """
        program, first_step = self._compiled, whole_number("start", start)
        _, _, scalars, points, _ = program.names()
        inputs: list[tuple[str, NDArray[Any] | FilePath]] = []
        for name, values in (load or {}).items():
            stored_as = np.float64 if name in scalars + points else dtype_of(program)
            inputs.append(
                (name, values if isinstance(values, str | os.PathLike) else loadable(name, values, stored_as))
            )
        transposed = [transpose] if isinstance(transpose, str) else list(transpose)
        return Simulation(program, program.start(inputs, transposed, first_step, resume))


@functools.lru_cache(maxsize=KEPT_IN_A_WORKER)
def _compile_in_worker(recipe: _Recipe) -> _native.Program:
    return _native.Program(recipe.source, recipe.settings, recipe.defines)


def compile(
    source: FilePath,
    *,
    load: Loads | None = None,
    transpose: str | Iterable[str] = (),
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
