"""Saves one thing at many steps."""

from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    from typing_extensions import Self


class Snapshots:
    """The files of `Simulation.snapshots`. The end of a `with` block finishes them."""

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

    def __exit__(self, *exception: object) -> None:
        self.finish()
