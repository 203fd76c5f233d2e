"""Arrow's columns as ours."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import columns
from .columns import Array, Column

# Spark's vectors are dense or sparse row by row, so only their width can decide for a column.
WIDEST_DENSE = 4096
SPARK_VECTOR = ["type", "size", "indices", "values"]


def of_table(table: Any, known: dict[str, str]) -> dict[str, Column]:
    """A lone vector column is named as a NumPy or SciPy matrix would be."""
    found = {}
    for name, array in zip(table.column_names, table.columns, strict=True):
        whole = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        if column := of_array(name, whole, known.get(name)):
            short = {"vectors": "values", "sparse": "sparse"}.get(column.kind, name)
            found[short if table.num_columns == 1 and name not in known else name] = column
    return found


def of_array(name: str, array: Any, known: str | None) -> Column | None:
    """`None` if nothing tells what kind of column it is."""
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return of_array(name, array.dictionary_decode(), known)
    if types.is_timestamp(kind) and kind.tz:
        array = pc.local_timestamp(array)
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind):
        return of_array(name, array.cast(pa.string()), "strings")
    if types.is_duration(kind):
        return columns.numbers(array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    if is_number(kind) and known != "strings":
        return columns.numbers(as_numpy(array))
    if is_number(kind) or kind in (pa.string(), pa.large_string(), pa.string_view()):
        coded = array.dictionary_encode()
        names = ["", *map(columns.spell, coded.dictionary.to_pylist())]
        return columns.coded(names, coded.indices.fill_null(-1).to_numpy() + 1)
    if array.null_count == len(array):
        return None
    if types.is_struct(kind) and [field.name for field in kind] == SPARK_VECTOR:
        return of_spark_vectors(name, array)
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    if is_list and is_number(kind.value_type):
        width = one_width(name, array.value_lengths().drop_null().to_numpy())
        return with_gaps(array, as_numpy(array.flatten()).reshape(-1, width)) if width else None
    raise TypeError(f"column {name!r} is {kind}; turn it into numbers, strings or lists of numbers")


def is_number(kind: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def as_numpy(numbers: Any) -> Array:
    """A null is NaN."""
    is_short = numbers.type == pa.float32() or numbers.type.bit_width <= 16
    floats = numbers.cast(pa.float32() if is_short else pa.float64(), safe=False)
    return np.asarray(floats.to_numpy(zero_copy_only=False))


def one_width(name: str, widths: Array) -> int:
    if widths.min() != widths.max():
        raise ValueError(
            f"column {name!r} has vectors of {widths.min()} and {widths.max()} numbers"
        )
    return int(widths[0])


def with_gaps(array: Any, present: Array) -> Column:
    if not array.null_count:
        return columns.vectors(present)
    matrix = np.full((len(array), present.shape[1]), np.nan, present.dtype)
    matrix[np.asarray(array.is_valid())] = present
    return columns.vectors(matrix)


def of_spark_vectors(name: str, array: Any) -> Column:
    kinds, sizes, indices, values = array.flatten()
    is_valid, is_dense = np.asarray(array.is_valid()), kinds.fill_null(0).to_numpy() == 1
    lengths, numbers = values.value_lengths().fill_null(0).to_numpy(), as_numpy(values.flatten())
    width = one_width(name, np.where(is_dense, lengths, sizes.fill_null(0))[is_valid])
    if width <= WIDEST_DENSE and is_dense[is_valid].all():
        return with_gaps(array, numbers.reshape(-1, width))

    offsets = np.append(0, np.cumsum(lengths))
    places = np.arange(len(numbers)) - np.repeat(offsets[:-1], lengths)
    places[np.repeat(~is_dense, lengths)] = indices.flatten()
    if width > WIDEST_DENSE:
        return columns.sparse(offsets, places, numbers, width)
    matrix = np.zeros((len(array), width))
    matrix[np.repeat(np.arange(len(array)), lengths), places] = numbers
    return with_gaps(array, matrix[is_valid])
