"""Keeps what `numpy.asarray` drops of another library's array: its mask, and the names of its axes and columns.

The libraries are known by their attributes, so that none has to be installed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error


@dataclass(frozen=True)
class Labelled:
    """Numbers, with NaN where one is missing."""

    values: NDArray[Any]
    # One for each axis, or none at all. An empty name says nothing.
    axes: tuple[str, ...] = ()
    # One for each column of a matrix, or none at all.
    headings: tuple[str, ...] = ()


def labelled(name: str, values: Any) -> Labelled:
    """`name` is what the values are for."""
    if isinstance(values, Labelled):
        return values
    if type(values) is np.ndarray or np.isscalar(values):
        return Labelled(_numbers(name, values))
    if isinstance(values, Mapping):
        raise Error(f"the values for `{name}` are a {type(values).__name__}, not an array; pick one of its arrays")
    if isinstance(values, list | tuple):
        return _of_sequence(name, values)
    if hasattr(values, "columns") and hasattr(values, "dtypes"):
        return _of_data_frame(name, values)
    if hasattr(values, "iloc"):
        return _of_series(name, values)
    if hasattr(values, "dims") and hasattr(values, "values"):
        return _of_data_array(name, values)
    if hasattr(values, "dims") and hasattr(values, "attrs"):
        # A dataset of h5py.
        return Labelled(_numbers(name, values), _names([_scale_name(axis) for axis in values.dims]))
    # A variable of netCDF4 names its axes so.
    return Labelled(_numbers(name, values), _names(getattr(values, "dimensions", ())))


def labelled_copy(name: str, values: Any) -> Labelled:
    array = labelled(name, values)
    return replace(array, values=array.values.copy())


def _names(names: Sequence[object]) -> tuple[str, ...]:
    texts = tuple(name if isinstance(name, str) else "" for name in names)
    return texts if any(texts) else ()


def _scale_name(axis: Any) -> str:
    if axis.label or len(axis) == 0:
        return str(axis.label)
    return str(axis.keys()[0] or axis[0].name.rpartition("/")[2])


def _numbers(name: str, values: Any) -> NDArray[Any]:
    try:
        array = np.asanyarray(values)
    except ValueError as cause:
        raise Error(f"the values for `{name}` are not an array: {cause}") from None
    # As JAX has it.
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    if array.dtype.kind not in "biufc":
        raise Error(f"the values for `{name}` are of type {array.dtype}, not real numbers")
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        return np.where(np.ma.getmaskarray(array), np.nan, np.ma.getdata(array))
    return np.asarray(array)


def _of_sequence(name: str, items: Sequence[Any]) -> Labelled:
    """Such as the items of a list of fields, each with a mask or names of its own."""
    if all(isinstance(item, int | float | complex | np.generic) or type(item) is np.ndarray for item in items):
        return Labelled(_numbers(name, items))
    parts = [labelled(name, item) for item in items]
    axes = next((part.axes for part in parts if part.axes), ())
    arrays = []
    for part in parts:
        if part.axes in ((), axes):
            arrays.append(part.values)
        elif sorted(part.axes) == sorted(axes) and len(set(axes)) == len(axes):
            arrays.append(part.values.transpose([part.axes.index(axis) for axis in axes]))
        else:
            raise Error(f"the items for `{name}` have different axes: {axes} and {part.axes}")
    return Labelled(_numbers(name, arrays), ("", *axes) if axes else ())


def _of_data_array(name: str, array: Any) -> Labelled:
    values = _numbers(name, array.values)
    # xarray removes these attributes when it applies them, so any that are left still apply.
    attributes = getattr(array, "attrs", {})
    for key in ("_FillValue", "missing_value"):
        missing = np.asarray(attributes.get(key, ()))
        if missing.size > 0 and missing.dtype.kind in "iuf":
            if values.dtype.kind == "f":
                missing = missing.astype(values.dtype)
            values = np.where(np.isin(values, missing), np.nan, values)
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale = _numbers(name, attributes.get("scale_factor", 1.0))
        offset = _numbers(name, attributes.get("add_offset", 0.0))
        values = values.astype(np.result_type(values, np.float64)) * scale + offset
    headings: tuple[str, ...] = ()
    if values.ndim == 2 and array.dims[1] in getattr(array, "coords", ()):
        headings = _names(array.coords[array.dims[1]].values.tolist())
    return Labelled(values, _names(array.dims), headings)


def _column(name: str, heading: object, column: Any) -> NDArray[Any] | None:
    """None if it holds labels or dates."""
    cells = np.asarray(column)
    if cells.dtype.kind in "mM":
        return None
    if cells.dtype.kind not in "OUT":
        return _numbers(name, cells)
    is_missing = np.asarray(column.isna()) if hasattr(column, "isna") else np.zeros(len(cells), bool)
    numbers = np.full(len(cells), np.nan)
    words = []
    for row in np.flatnonzero(~is_missing):
        try:
            numbers[row] = float(cells[row])
        except (TypeError, ValueError):
            words.append(cells[row])
    if not words:
        return numbers
    if len(words) < np.count_nonzero(~is_missing):
        raise Error(f"the values for `{name}` have {words[0]!r} among the numbers of the column {heading!r}")
    return None


def _of_data_frame(name: str, frame: Any) -> Labelled:
    """One of pandas or Polars. Its index and its columns of labels are left out, as those of a table are."""
    is_pandas = hasattr(frame, "iloc")
    columns = []
    headings = []
    for at, heading in enumerate(frame.columns):
        column = _column(name, heading, frame.iloc[:, at] if is_pandas else frame[heading])
        if column is not None:
            columns.append(column)
            headings.append(heading)
    if not columns:
        raise Error(f"the values for `{name}` have no column of numbers")
    axes = _names([frame.index.name, frame.columns.name]) if is_pandas else ()
    return Labelled(np.stack(columns, axis=1), axes, _names(headings))


def _of_series(name: str, series: Any) -> Labelled:
    values = _column(name, series.name, series)
    if values is None:
        raise Error(f"the values for `{name}` are of type {series.dtype}, not real numbers")
    # A row of a data frame, such as one point, has the headings for its index.
    if series.index.name is None and (headings := _names(series.index.tolist())):
        return Labelled(values[np.newaxis], (), headings)
    return Labelled(values, _names([series.index.name]))


def aligned(array: Labelled, axes: Sequence[str]) -> NDArray[Any]:
    """Its values, ready to be broadcast to an array over `axes`.

    Its axes that are named after those go there. The others take the last of the places that are left.
    """
    wanted = [axis.lower() for axis in axes]
    names = [axis.lower() for axis in array.axes]
    values = array.values
    for at in reversed(range(len(names))):
        if names[at] not in wanted and values.shape[at] == 1:
            values = values.squeeze(at)
            del names[at]
    if len(names) > len(wanted) or any(names.count(axis) > 1 for axis in wanted):
        return values
    free = [place for place, axis in enumerate(wanted) if axis not in names]
    places = [wanted.index(axis) if axis in wanted else free.pop() for axis in reversed(names)][::-1]
    missing = [place for place in range(len(wanted)) if place not in places]
    return np.expand_dims(values.transpose(np.argsort(places)), missing)
