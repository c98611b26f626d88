"""What a run did. The attributes are the keys of `stencilc run --json`."""

import warnings
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._notebook import summary, table

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Part = TypeVar("Part", bound="DataclassInstance")


@dataclass(frozen=True)
class Plan:
    """How a program is run. Lists have one entry for each axis, and `notes` says where a request was not met."""

    backend: str
    simd_bits: int
    block: list[int]
    time_block: int
    workers: int
    tile: list[int]
    strip: int
    unroll: list[int]
    split: list[int]
    stores: str
    tailor: bool
    shuffles: bool
    prefetch: bool
    preload: bool
    schedule: str
    notes: list[str]


@dataclass(frozen=True)
class Predicted:
    """What the model expected, from the machine's description alone."""

    seconds: float
    mlups: float
    bottleneck: str


@dataclass(frozen=True)
class Measured:
    """The wall time of the steps, their million lattice updates a second, and the time that compiling took."""

    seconds: float
    mlups: float
    compile_seconds: float


@dataclass(frozen=True)
class Summary:
    """The range of a field."""

    min: float
    max: float
    mean: float


@dataclass(frozen=True)
class ExhaustedLoop:
    """A `for` that has run out of passes before its `until` held, and how often."""

    line: int
    count: int


@dataclass(frozen=True)
class Report:
    """The result of one call of `Simulation.run`. It prints as the command line's report does.

    It is made when it is first read, and only `fields` and the text cost a pass over the fields.
    """

    grid: dict[str, int]
    precision: str
    steps: int
    converged: bool | None
    """Whether the program's `until` held, if it has one."""
    exhausted_loops: list[ExhaustedLoop]
    """Counted since the simulation started."""
    threads: int
    plan: Plan
    predicted: Predicted
    measured: Measured
    fields: dict[str, Summary]
    records: dict[str, float | None]
    """The last value of each scalar record, if it has been taken."""
    scalars: dict[str, float]
    _text: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        ranges = ((name, each.min, each.max, each.mean) for name, each in self.fields.items())
        return (
            summary("Run", self._text)
            + table("Fields", ("field", "min", "max", "mean"), ranges)
            + table("Scalars", ("scalar", "value"), self.scalars.items())
            + table("Records", ("record", "last"), self.records.items())
        )

    def __getstate__(self) -> dict[str, Any]:
        return {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}

    # Hidden from type checkers, which would otherwise let any attribute pass.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in self.__dataclass_fields__ or "_source" not in vars(self):
                raise AttributeError(f"'Report' object has no attribute {name!r}", name=name, obj=self)
            _fill(self, with_fields=name in ("fields", "_text"))
            return vars(self)[name]


def part_from(kind: type[Part], data: dict[str, Any]) -> Part:
    return kind(**{attribute.name: data[attribute.name] for attribute in fields(kind)})


def warn_of_nan(broken: list[str], stacklevel: int) -> None:
    names = ", ".join(f"`{name}`" for name in broken)
    warnings.warn(f"the run ended with NaN or infinity in {names}", RuntimeWarning, stacklevel=stacklevel + 1)


def lazy_report(source: _native.Report, has_warned: bool) -> Report:
    report = object.__new__(Report)
    vars(report).update(_source=source, _has_warned=has_warned)
    return report


def _fill(report: Report, with_fields: bool) -> None:
    known = vars(report)
    data, text, broken = known["_source"].whole() if with_fields else (known["_source"].brief(), "", [])
    known.update(
        {name: data[name] for name in ("grid", "precision", "steps", "threads", "scalars", "records")},
        converged=data.get("converged"),
        exhausted_loops=[part_from(ExhaustedLoop, each) for each in data.get("exhausted_loops", [])],
        plan=part_from(Plan, data["plan"]),
        predicted=part_from(Predicted, data["predicted"]),
        measured=part_from(Measured, data["measured"]),
    )
    if with_fields:
        known.update(fields={name: part_from(Summary, each) for name, each in data["fields"].items()}, _text=text)
    if broken and not known["_has_warned"]:
        warn_of_nan(broken, stacklevel=3)
