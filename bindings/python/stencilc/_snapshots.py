"""Saves one thing at many steps."""

import warnings
from typing import TYPE_CHECKING

from . import _native
from ._errors import Error

if TYPE_CHECKING:
    from typing_extensions import Self


class Snapshots:
    """The files of `Simulation.snapshots`. The end of a `with` block finishes them.

    If the block ends with an exception, frames that would replace the results of an earlier run are given up.
    """

    __module__ = "stencilc"

    def __init__(self, files: _native.Snapshots) -> None:
        self._files = files

    def take(self) -> None:
        """Copies the values as they are now, and writes them while later steps run. Raises if the last write failed."""
        self._files.take()

    def finish(self) -> None:
        """Waits for the last write, and completes the file. A movie is written only now."""
        self._files.finish()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.finish()
        elif not self._files.abandon():
            warnings.warn("the snapshots' file keeps the results of the earlier run", RuntimeWarning, stacklevel=2)

    def __del__(self) -> None:
        try:
            self._files.finish()
        except Error as failure:
            warnings.warn(f"snapshots that were dropped unfinished failed: {failure}", RuntimeWarning, stacklevel=2)
