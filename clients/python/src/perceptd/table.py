"""Whatever a caller has its rows in, as chunks of bulk columns."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, Literal, get_args

import numpy as np

from . import columns
from .arrow import of_table
from .columns import Array, Column
from .connection import Fields, message_class
from .frames import as_arrow, is_frame

CHUNK_BYTES = 2 << 20
CHUNK_ROWS = 65_536
# More distinct whole numbers than this could as well be amounts as classes.
MOST_GUESSED_CLASSES = 20

# A data frame, such as those of pandas, Polars or Arrow,
# a NumPy array, a SciPy sparse matrix, or a list.
Data = Any
Task = Literal["classification", "regression"]


class Table:
    def __init__(self, x: Data, known_kinds: Callable[[], dict[str, str]]) -> None:
        """The kinds of the model's columns are asked for only if these rows leave a doubt."""
        self.rows, self._features = features(x, known_kinds)
        self._truth: dict[str, Column] = {}
        self.layout: Fields | None = None

    def teach(self, y: Data, weights: Data | None, task: str | None) -> "Table":
        values, label = self._one_for_each_row("y", y), str(getattr(y, "name", None) or "label")
        # The server then knows the columns' order, for callers who send them by position.
        if len(self._features) > 1 and label not in self._features:
            self.layout = {"columns": [*self._features, label], "label_column": label}
        if (task or guess_task(values)) == "regression":
            self._truth["targets"] = columns.numbers(values.astype(np.float64))
        elif values.dtype.kind in "OMm":
            values = values if values.dtype == object else values.astype(str)
            self._truth["labels"] = columns.strings(list(map(columns.spell, values.tolist())))
        else:
            labels, codes = np.unique(values, return_inverse=True)
            self._truth["labels"] = columns.coded(list(map(columns.spell, labels.tolist())), codes)
        if weights is not None:
            amounts = self._one_for_each_row("weights", weights).astype(np.float64)
            self._truth["weights"] = columns.numbers(amounts)
        return self

    def _one_for_each_row(self, name: str, data: Data) -> Array:
        values = np.array(data, object) if isinstance(data, list) else np.asarray(data)
        if values.shape not in ((self.rows,), (self.rows, 1)):
            raise ValueError(f"{name} has the shape {values.shape}, but x has {self.rows} rows")
        return values.ravel()

    def fingerprint(self) -> str:
        """A hash of all that would be sent."""
        digest, columns_message = hashlib.sha256(), message_class("Columns")
        for _, chunk in self.chunks():
            digest.update(columns_message(**chunk).SerializeToString())
        return f"rows-{digest.hexdigest()}"

    def chunks(self, most_rows: int = CHUNK_ROWS) -> Iterator[tuple[slice, Fields]]:
        """Each run of rows, and its Columns message."""
        sizes = sum(
            column.row_bytes for column in (*self._features.values(), *self._truth.values())
        )
        ends = np.cumsum(np.broadcast_to(sizes, self.rows))
        # Each column has its price in every message.
        budget, start = max(CHUNK_BYTES, 1024 * len(self._features)), 0
        while start < self.rows:
            fitting = int(np.searchsorted(ends, ends[start] + budget))
            rows = slice(start, min(max(fitting, start + 1), start + most_rows))
            encoded = [{"name": n, c.kind: c.encode(rows)} for n, c in self._features.items()]
            truth = {field: column.encode(rows) for field, column in self._truth.items()}
            yield rows, {"row_count": rows.stop - start, "columns": encoded, **truth}
            start = rows.stop


def features(x: Data, known_kinds: Callable[[], dict[str, str]]) -> tuple[int, dict[str, Column]]:
    if hasattr(x, "tocsr"):
        rows = x.tocsr()
        return x.shape[0], {
            "sparse": columns.sparse(rows.indptr, rows.indices, rows.data, x.shape[1])
        }
    if is_frame(x):
        known = known_kinds()
        table = as_arrow(x, known)
        return table.num_rows, of_table(table, known)
    if np.ma.isMaskedArray(x):
        x = np.ma.filled(x.astype(np.float64), np.nan)
    # NumPy would pad every text to the longest, and turn the numbers among them into strings.
    is_list = isinstance(x, list | tuple)
    array = np.array(x, object) if is_list else np.asarray(x)
    if array.ndim == 1 and array.dtype.kind in "OUST":
        texts = array.tolist()
        if any(isinstance(text, str | bytes) for text in texts) or all(
            map(columns.is_missing, texts)
        ):
            return len(array), {"text": columns.of_objects("text", texts, "strings")}
    if array.ndim != 2 or array.dtype.kind not in "biufOUST":
        raise ValueError(
            f"x is {array.dtype} of the shape {array.shape}; pass a list of texts, or a row of "
            "real numbers or strings for each sample, as from x.reshape(-1, 1) or x.reshape(1, -1)"
        )
    if array.dtype.kind in "biuf":
        return len(array), {"values": columns.vectors(array)}
    known, named = known_kinds(), {f"x{n}": cells for n, cells in enumerate(array.T.tolist())}
    found = {
        name: columns.of_objects(name, cells, known.get(name)) for name, cells in named.items()
    }
    if "x0" not in known and all(column.kind == "numbers" for column in found.values()):
        matrix = columns.as_floats(array.ravel().tolist()).reshape(array.shape)
        return len(array), {"values": columns.vectors(matrix)}
    return len(array), found


def check_task(task: str | None) -> None:
    if task not in (None, *get_args(Task)):
        raise ValueError(f'task={task!r} is neither "classification" nor "regression"')


def guess_task(values: Array) -> Task:
    if values.dtype == object:
        if columns.of_objects("y", values.tolist(), None).kind == "strings":
            return "classification"
        values = values.astype(np.float64)
    if values.dtype.kind not in "iuf":
        return "classification"
    if (values[np.isfinite(values)] % 1).any():
        return "regression"
    if len(np.unique(values)) > MOST_GUESSED_CLASSES:
        raise ValueError(
            'the labels are many whole numbers; pass task="regression" or "classification"'
        )
    return "classification"
