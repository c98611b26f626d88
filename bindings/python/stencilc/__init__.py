"""A JIT compiler for stencil computations.

>>> import stencilc
>>> sim = stencilc.compile("grid x = 100  field u  step { u += 0.25 * laplace(u, 1) }")
>>> sim["u"][50] = 1
>>> report = sim.run(1)
>>> sim["u"][49:52].tolist()
[0.25, 0.5, 0.25]
"""

import importlib
from types import ModuleType

from ._errors import Error, ProgramWarning
from ._native import VERSION as __version__
from ._notebook import Explanation
from ._panics import guard_native_module
from ._program import Program, compile
from ._report import ExhaustedLoop, Measured, Plan, Predicted, Report, Summary
from ._simulation import Simulation
from ._snapshots import Snapshots

__all__ = [
    "Error",
    "ExhaustedLoop",
    "Explanation",
    "Measured",
    "Plan",
    "Predicted",
    "Program",
    "ProgramWarning",
    "Report",
    "Simulation",
    "Snapshots",
    "Summary",
    "__version__",
    "compile",
]

guard_native_module()
del guard_native_module


def __getattr__(name: str) -> ModuleType:
    """`stencilc.torch` and `stencilc.jax` import their libraries only when they are first used."""
    if name in ("torch", "jax"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
