"""Any data frame as an Arrow table."""

from typing import Any

import numpy as np
import pyarrow as pa

from .columns import Array, as_floats, holds_numbers, spell


def is_frame(x: Any) -> bool:
    """pandas, Polars, DuckDB and others have tables. A lone column of theirs is none."""
    if hasattr(x, "iloc"):
        return bool(x.ndim == 2)
    return hasattr(x, "__arrow_c_stream__") and (hasattr(x, "columns") or hasattr(x, "schema"))


def as_arrow(frame: Any, known: dict[str, str]) -> Any:
    """Without its index. `known` has the kinds of the model's columns."""
    if hasattr(frame, "iloc"):
        named = [(str(name), series) for name, series in frame.items()]
        arrays = [of_series(name, series, known.get(name)) for name, series in named]
        table = pa.table(arrays, names=[name for name, _ in named])
    else:
        table = pa.table(frame)
    names = table.column_names
    if len(set(names)) < len(names):
        raise ValueError("two of x's columns have the same name")
    # pandas saves an index that has no name as such a column.
    return table.select([name for name in names if not name.startswith("__index_level_")])


def of_series(name: str, series: Any, known: str | None) -> Any:
    """Arrow refuses some of pandas's columns, such as objects of mixed types."""
    kind = series.dtype.kind
    if kind == "c":
        raise TypeError(f"column {name!r} is {series.dtype}; turn it into real numbers or strings")
    if hasattr(series.dtype, "freq"):
        # A period stands for its start.
        return pa.array(series.dt.to_timestamp())
    if kind in "biuf" and isinstance(series.dtype, np.dtype):
        return pa.array(np.asarray(series, series.dtype.newbyteorder("=")))
    if kind in "mM" or hasattr(series.dtype, "pyarrow_dtype"):
        return pa.array(series)
    if kind in "biuf" and known != "strings":
        return pa.array(series.to_numpy(float, na_value=np.nan))
    if series.dtype != object and known != "numbers":
        codes, names = series.factorize()
        return pa.array(map(spell, names.tolist()), pa.string()).take(
            pa.array(codes, mask=codes < 0)
        )
    values = series.tolist()
    if any(isinstance(value, list | tuple | np.ndarray) for value in values[:100]):
        return pa.array(series)
    return of_objects(name, values, known)


def of_matrix(matrix: Array, names: list[str]) -> Any:
    if matrix.dtype.kind in "biuf":
        return pa.table(list(matrix.T), names=names)
    cells = zip(names, matrix.T.tolist(), strict=True)
    return pa.table({name: of_objects(name, values, None) for name, values in cells})


def of_objects(name: str, values: list[Any], known: str | None) -> Any:
    if holds_numbers(name, values, known):
        return pa.array(as_floats(values))
    return pa.array(list(map(spell, values)), pa.string())
