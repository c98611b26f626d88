"""What a run did. The attributes are the keys of `stencilc run --json`."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeVar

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
    shuffles: bool
    prefetch: bool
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
class Report:
    """The result of one call of `Simulation.run`. It prints as the command line's report does."""

    grid: dict[str, int]
    precision: str
    steps: int
    converged: bool | None
    """Whether the program's `until` held, if it has one."""
    threads: int
    plan: Plan
    predicted: Predicted
    measured: Measured
    fields: dict[str, Summary]
    records: dict[str, float | None]
    """The last value of each scalar record, if it has been taken."""
    _text: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


def part_from(kind: type[Part], data: dict[str, Any]) -> Part:
    return kind(**{attribute.name: data[attribute.name] for attribute in fields(kind)})


def report_from(data: dict[str, Any], text: str) -> Report:
    parts = {
        "converged": data.get("converged"),
        "plan": part_from(Plan, data["plan"]),
        "predicted": part_from(Predicted, data["predicted"]),
        "measured": part_from(Measured, data["measured"]),
        "fields": {name: part_from(Summary, summary) for name, summary in data["fields"].items()},
        "_text": text,
    }
    return part_from(Report, data | parts)
