"""What a simulation was started with and what was done to it since, which decides whether it has a gradient."""

from typing import Any

import numpy as np

from . import _native
from ._complex import parts_of
from ._errors import Error
from ._loading import Loads, start_of


class History:
    """A gradient is a run of its own from the start values. It must not pass over a change to the simulation in silence.

    A write through a view leaves no trace, so what may have been written is compared with a fresh start.
    """

    def __init__(self, program: _native.Program, loaded: list[str], first_step: int, is_resumed: bool) -> None:
        self._program = program
        self._loaded = parts_of(program, loaded)
        self._is_resumed = is_resumed
        self.first_step = first_step
        # The fields and lists that were asked for, and so perhaps written through a view.
        self.lent: set[str] = set()
        # The names that were set, or were lent before the first step. Steps hide what was written to them.
        self.written: set[str] = set()
        self._has_begun = False

    def note_run(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            self.written |= self.lent

    def loads(self, state: _native.Simulation, given: Loads) -> Loads:
        """What a gradient must load to be of this simulation, but for the names that are `given`."""
        if self._is_resumed:
            raise Error("a gradient is of a whole run, so it cannot start from a checkpoint; use `Program.gradient`")
        replaced = parts_of(self._program, given)
        kept = [name for name in self._loaded if name not in replaced]
        has_run = state.step() != self.first_step
        if kept and has_run:
            raise Error(f"the simulation has run since `{kept[0]}` was loaded; give it again in `load`")
        if changed := self._first_change(state, self._items(replaced), has_run):
            raise Error(
                f"`{changed}` may no longer have its start value, and a gradient is a whole run from the start values; "
                "give the values in `load` instead of writing them, or use `Program.gradient`"
            )
        return {name: self._values(state, name) for name in kept} | dict(given)

    def _first_change(self, state: _native.Simulation, replaced: set[str], has_run: bool) -> str | None:
        of_the_state = [name for name in self._program.names() if self._program.kind(name) not in ("points", "record")]
        names = self._items(parts_of(self._program, of_the_state)) - replaced
        written = self._items(list(self.written))
        suspects = (self._items(list(self.lent)) | written) & names
        if not suspects:
            return None
        present = {name: self._values(state, name) for name in self._loaded}
        fresh = self._program.start(start_of(self._program, present, (), self.first_step), None)
        # Before a run, what started from a written field shows the change too.
        for name in sorted(suspects if has_run else names):
            if has_run and self._program.is_assigned(name):
                if name in written:
                    return name
            elif not np.array_equal(self._values(state, name), self._values(fresh, name), equal_nan=True):
                return name
        return None

    def _items(self, names: list[str]) -> set[str]:
        """With each list replaced by its items."""
        items = set()
        for name in names:
            items.update(self._program.items(name) if self._program.kind(name) == "list" else [name])
        return items

    def _values(self, state: _native.Simulation, name: str) -> Any:
        kind = self._program.kind(name)
        if kind == "scalar":
            return state.scalar(name)
        if kind == "list":
            return [state.get(item) for item in self._program.items(name)]
        return state.get(name)
