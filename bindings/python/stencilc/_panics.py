"""Turns a panic of the native code into an `Error`.

PyO3 raises a panic as a `BaseException`, which passes `except Exception` and can end a pool's worker. Every function and
method of the native module is wrapped here, so a new one cannot be forgotten.
"""

import functools
from collections.abc import Callable
from typing import Any

from . import _native
from ._errors import Error


def _guarded(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def guarded(*args: Any, **keywords: Any) -> Any:
        try:
            return call(*args, **keywords)
        except _native.PanicException as panic:
            raise Error(f"internal error: {panic}. This is a bug in stencilc; please report it", "internal") from None

    return guarded


def _guard_methods(native_class: type) -> None:
    for name, member in list(vars(native_class).items()):
        if name.startswith("__"):
            continue
        if isinstance(member, staticmethod):
            setattr(native_class, name, staticmethod(_guarded(member.__func__)))
        else:
            setattr(native_class, name, _guarded(member))


def guard_native_module() -> None:
    for name, member in list(vars(_native).items()):
        if member is _native.PanicException:
            continue
        if isinstance(member, type):
            _guard_methods(member)
        elif callable(member):
            setattr(_native, name, _guarded(member))
