"""What the package raises and warns of."""

from typing import Literal

Kind = Literal["program", "argument", "file", "run", "internal"]


class Error(Exception):
    """Its text is the message, with the lines of source that it concerns. `kind` says where the cause lies."""

    __module__ = "stencilc"

    def __init__(self, message: str, kind: Kind = "argument") -> None:
        super().__init__(message)
        self.kind = kind


class ProgramWarning(UserWarning):
    """What `stencilc check` would warn of."""

    __module__ = "stencilc"
