"""What a notebook shows: tables and a progress bar."""

import html
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import Self


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"<td>{value:.6g}</td>"
    return f'<td style="text-align: left">{html.escape("" if value is None else str(value))}</td>'


def table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table in HTML, or nothing if it has no rows."""
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    head = "".join(f"<th>{html.escape(name)}</th>" for name in header)
    top = f"<caption>{html.escape(caption)}</caption>" + (head and f"<thead><tr>{head}</tr></thead>")
    return body and f"<table>{top}<tbody>{body}</tbody></table>"


def summary(caption: str, text: str) -> str:
    """From the first paragraph of what the command line prints, whose lines have a label or go on from the last."""
    lines = (line.partition(" ") for line in text.partition("\n\n")[0].splitlines())
    return table(caption, (), ((label, rest.strip()) for label, _, rest in lines))


def _rate(mlups: float | None) -> float | None:
    return None if mlups is None else float(f"{mlups:.4g}")


def _gain(share: float | None) -> str:
    return "" if share is None else f"{share:+.1%}"


class Explanation(str):
    """The text of `stencilc explain`. `data` has the keys of its JSON."""

    __module__ = "stencilc"
    data: Mapping[str, Any]

    def __new__(cls, text: str, data: Mapping[str, Any] | None = None) -> "Self":
        explanation = super().__new__(cls, text)
        explanation.data = data or {}
        return explanation

    def _repr_html_(self) -> str:
        data, speed = self.data, self.data["predicted"]["mlups"]
        nests = (
            (nest["label"], f"{nest['share']:.0%}", nest["ecm"], nest["bytes_per_lup"], nest["layer_condition"])
            for nest in data["sweeps"]
        )
        losers = (
            (each["change"], _rate(each["mlups"]), _gain(each["mlups"] / speed - 1 if speed else None), each["reason"])
            for each in data["alternatives"] + data["schedules"]
        )
        parts = [
            summary("Plan", self),
            table("Loop nests", ("computes", "time", "ECM", "bytes/LUP", "layers fit in"), nests),
            table("Plans that lost", ("change", "MLUP/s", "gain", "why"), losers),
        ]
        for caption, in_use in ("What it would gain", False), ("What it gains already", True):
            chosen = (each for each in data["what_if"] if each["in_use"] == in_use)
            rows = ((_gain(each["gain"]), _rate(each["mlups"]), each["text"]) for each in chosen)
            parts.append(table(caption, ("gain", "MLUP/s", "from"), rows))
        return (
            "".join(parts) + f"<details><summary>The whole analysis</summary><pre>{html.escape(self)}</pre></details>"
        )


@contextmanager
def progress_bar(steps: int | None) -> Iterator[Callable[..., object]]:
    """Gives a function that takes the steps done so far, and perhaps a new total."""
    from tqdm.auto import tqdm

    with tqdm(total=steps, unit="step") as bar:

        def show(done: int, total: int | None = steps) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show
