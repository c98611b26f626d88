"""A panic of the native code is an ordinary error, which says whose fault it is."""

import inspect

import pytest

import stencilc
from stencilc import _native

SOURCE = "grid x = 8  steps 3  field u = x  scalar s  step { u += s }"


class Explosive:
    """PyO3 resumes a `PanicException` as a Rust panic. So the native code panics where it converts this."""

    def explode(self):
        raise _native.PanicException("the fuse is lit")

    __fspath__ = __float__ = __index__ = explode


def program():
    return _native.Program.compile(SOURCE, [], [])


def simulation():
    return program().start(([], [], 0), None)


@pytest.mark.parametrize(
    "call",
    [
        lambda: _native.Program.compile(Explosive(), [], []),
        lambda: program().start(([], [], Explosive()), None),
        lambda: simulation().run(Explosive(), None),
        lambda: simulation().set_scalar("s", Explosive()),
        lambda: stencilc.compile(SOURCE).checkpoint(Explosive()),
    ],
)
def test_a_panic_is_an_error_that_says_it_is_our_bug(call):
    with pytest.raises(stencilc.Error, match="the fuse is lit. This is a bug in stencilc") as raised:
        call()
    assert raised.value.kind == "internal"


def test_no_entry_point_is_left_unguarded():
    classes = [_native.Program, _native.Report, _native.Simulation, _native.Snapshots]
    for owner in [_native, *classes]:
        for name in vars(owner):
            member = getattr(owner, name)
            is_data = name in ("__doc__", "__module__", "VERSION") or owner is _native and not callable(member)
            is_guarded = inspect.isfunction(member)
            assert is_data or is_guarded or member in [*classes, _native.PanicException], f"{owner}: {name}"
