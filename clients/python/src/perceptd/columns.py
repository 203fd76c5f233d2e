"""One column of arrays or strings, as the fields of its message for any run of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .connection import Fields

Array = NDArray[Any]


@dataclass
class Column:
    kind: str
    encode: Callable[[slice], Fields]
    # About how many bytes a row takes, or each row does.
    row_bytes: int | Array


def pack(values: Array) -> Fields:
    """float32 stays as it is, as do the types that it holds exactly."""
    if np.can_cast(values.dtype, np.float32):
        return {"f32": values.astype("<f4", copy=False).tobytes()}
    return {"f64": values.astype("<f8", copy=False).tobytes()}


def numbers(values: Array) -> Column:
    return Column("numbers", lambda rows: pack(values[rows]), 8)


def vectors(matrix: Array) -> Column:
    width = matrix.shape[1]
    size = width * (4 if np.can_cast(matrix.dtype, np.float32) else 8)
    return Column("vectors", lambda rows: {"width": width, "numbers": pack(matrix[rows])}, size)


def sparse(offsets: Array, indices: Array, values: Array, width: int) -> Column:
    """From compressed sparse rows."""
    field, index = ("indices_u64", "<u8") if width > 1 << 32 else ("indices_u32", "<u4")

    def encode(rows: slice) -> Fields:
        starts = offsets[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        return {
            "offsets": (starts - starts[0]).astype("<u4").tobytes(),
            field: indices[entries].astype(index).tobytes(),
            "values": pack(values[entries]),
        }

    return Column("sparse", encode, 12 * np.diff(offsets).astype(np.int64) + 4)


def strings(values: list[str]) -> Column:
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    return Column("strings", lambda rows: {"values": values[rows]}, sizes + 32)


def coded(names: list[str], codes: Array) -> Column:
    """Each row has the position of its name."""

    def encode(rows: slice) -> Fields:
        used, part = names, codes[rows]
        if len(names) > 256:
            positions, part = np.unique(part, return_inverse=True)
            used = [names[position] for position in positions.tolist()]
        return {"values": used, "codes": part.astype("<u4").tobytes()}

    sizes = np.fromiter(map(len, names), np.int64, len(names))
    return Column("strings", encode, 4 if sizes.max(initial=0) <= 32 else sizes[codes] + 4)


def is_missing(value: object) -> bool:
    # pandas's own two cannot be compared.
    return value is None or type(value).__name__ in ("NAType", "NaTType") or value != value


def spell(value: object) -> str:
    """A label or a category as the server is to know it: 1 and 1.0 alike, and a gap as ""."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, Decimal) and value.is_finite():
        return spell(float(value)) if value % 1 else str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def holds_numbers(name: str, values: list[Any], known: str | None) -> bool:
    """Not if any value is a string, or if the model's column is `known` to hold strings."""
    types = set(map(type, values))
    if any(issubclass(kind, list | tuple | dict | set | np.ndarray) for kind in types):
        raise TypeError(f"column {name!r} holds lists or the like; give each value a column")
    present = (value for value in values if not is_missing(value))
    is_number = (isinstance(value, Real | np.bool_ | Decimal) for value in present)
    return known != "strings" and bool(values) and all(is_number)


def as_floats(values: list[Any]) -> Array:
    return np.array([np.nan if is_missing(value) else value for value in values], np.float64)


def of_objects(name: str, values: list[Any], known: str | None) -> Column:
    if holds_numbers(name, values, known):
        return numbers(as_floats(values))
    return strings(list(map(spell, values)))
