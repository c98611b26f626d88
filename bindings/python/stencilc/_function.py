"""A whole run as a function from arrays to arrays, with its vector-Jacobian product."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arguments import FilePath
from ._complex import is_complex
from ._errors import Error
from ._labels import labelled_copy
from ._loading import Loads, Names, dtype_of, listed, start_of
from ._program import Options, Program
from ._simulation import Simulation

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _copy_of(name: str, values: Any) -> Any:
    if isinstance(values, str | os.PathLike):
        return values
    return labelled_copy(name, values)


class Function:
    """It keeps nothing between its calls, so the product does the run again.

    Both must see the same `load`, so it has its own copy of each array, and reads each file only once.
    """

    def __init__(
        self,
        source: FilePath | Program,
        inputs: Names,
        outputs: Names,
        load: Loads | None,
        memory: int | str | None,
        **options: "Unpack[Options]",
    ) -> None:
        if isinstance(source, Program) and options:
            raise TypeError(f"a Program is compiled already, so it takes no {next(iter(options))!r}")
        self._program = source if isinstance(source, Program) else Program(source, **options)
        self.inputs, self.outputs, self._memory = listed(inputs), listed(outputs), memory
        self._load = {name: _copy_of(name, values) for name, values in (load or {}).items()}
        for names in (self.inputs + list(self._load), self.outputs):
            if twice := [name for name in names if names.count(name) > 1]:
                raise Error(f"`{twice[0]}` is named twice")
        compiled = self._program._compiled
        for name in self.outputs + [name for name in self.inputs if compiled.kind(name) != "points"]:
            compiled.result_shape(name, ([], [], 0))
        if self._files():
            # A table over points that are among the inputs fits only when those are known, in the first run.
            with suppress(Error):
                self._keep_files(self._program.start(load=self._load))

    def _files(self) -> list[str]:
        return [name for name, values in self._load.items() if isinstance(values, str | os.PathLike)]

    def _keep_files(self, started: Simulation) -> None:
        self._load = self._load | {name: np.array(started[name]) for name in self._files()}

    def check_count(self, values: Sequence[object]) -> None:
        if len(values) != len(self.inputs):
            raise TypeError(f"the function takes one array for each of {self.inputs}, but got {len(values)}")

    def _loads(self, values: Sequence[ArrayLike]) -> Loads:
        return self._load | dict(zip(self.inputs, values, strict=True))

    def results(self, shapes: Sequence[tuple[int, ...]]) -> list[tuple[tuple[int, ...], np.dtype[Any]]]:
        """The shape and the type of each output, for inputs of these shapes."""
        compiled, results = self._program._compiled, []
        start = start_of(compiled, self._loads([np.broadcast_to(0.0, shape) for shape in shapes]), (), 0)
        for name in self.outputs:
            shape = compiled.result_shape(name, start)
            sizes = tuple(size for size in shape if size is not None)
            if len(sizes) < len(shape):
                raise Error(f"only a run can tell the rows of `{name}`; keep what is wanted in a scalar or a field")
            results.append((sizes, self._dtype(name)))
        return results

    def _dtype(self, output: str) -> np.dtype[Any]:
        """That in which a step reads it, since the frameworks cannot differentiate whole numbers."""
        compiled = self._program._compiled
        dtype = dtype_of(compiled, output)
        return np.result_type(dtype, np.complex64) if is_complex(compiled, output) else dtype

    def run(self, values: Sequence[ArrayLike]) -> list[NDArray[Any]]:
        sim = self._program.start(load=self._loads(values))
        self._keep_files(sim)
        sim.run()
        return [np.array(sim[name], self._dtype(name), order="C") for name in self.outputs]

    def pull_back(
        self, values: Sequence[ArrayLike], weights: Sequence[ArrayLike | None], is_wanted: Sequence[bool]
    ) -> list[NDArray[Any]]:
        """The derivative by each wanted input of the outputs times their weights, where None stands for zeros."""
        dot = {name: each for name, each in zip(self.outputs, weights, strict=True) if each is not None}
        wanted = {name: each for name, each, wants in zip(self.inputs, values, is_wanted, strict=True) if wants}
        if not dot or not wanted:
            return [np.zeros(np.shape(each)) for each in wanted.values()]
        _, found = self._program.gradient(load=self._loads(values), dot=dot, wrt=wanted, memory=self._memory)
        derivatives = []
        for name, each in wanted.items():
            # A real array may have been loaded into what is complex.
            derivative = found[name] if np.iscomplexobj(each) else np.real(found[name])
            derivatives.append(np.reshape(derivative, np.shape(each)))
        return derivatives
