"""Deals a DataFrame's rows into partitions, and picks those that the driver needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, functions

from ..connection import Fields
from ..table import MOST_GUESSED_CLASSES, Table, Task, guess_task

HASH = "perceptd hash"
HELD_OUT_SHARE = 0.02
MOST_HELD_OUT = 50_000
# For the sample and for the held-out rows, each.
MOST_BYTES = 128 << 20
# A row with this many copies is common, not copied, and the model must learn it.
COMMON = 20


@dataclass(frozen=True)
class Layout:
    features: list[str]
    label: str
    weight: str | None
    task: Task

    def table(self, rows: Any) -> Table:
        weights = self.weight and rows[self.weight].cast(pa.float64()).to_numpy(False)
        table = Table(rows.select(self.features), dict)
        return table.teach(rows[self.label].to_numpy(False), weights, self.task)

    def messages(self, rows: Any) -> Iterator[Fields]:
        return ({"columns": columns} for _, columns in self.table(rows).chunks())


def column(name: str) -> Any:
    return functions.col(f"`{name.replace('`', '``')}`")


def find_task(frame: DataFrame, label: str) -> Task:
    if frame.schema[label].dataType.typeName() in ("string", "boolean"):
        return "classification"
    found = frame.select(column(label).cast("double")).distinct().limit(MOST_GUESSED_CLASSES + 1)
    return guess_task(np.array([row[0] for row in found.collect()], float))


def deal(frame: DataFrame, layout: Layout, partitions: int, seed: int) -> DataFrame:
    """Where a row ends up depends only on the rows. Equal features give neighbours, of one HASH."""

    def plain(name: str) -> Any:
        is_vector = isinstance(frame.schema[name].dataType, VectorUDT)
        return (functions.unwrap_udt(column(name)) if is_vector else column(name)).alias(name)

    def hashed(names: list[str]) -> Any:
        # Spark's hash skips a null, and so would not tell (null, 1) from (1, null).
        gaps = [column(name).isNull() for name in names if frame.schema[name].nullable]
        return functions.xxhash64(functions.lit(seed), *map(column, names), *gaps)

    truth = [layout.label, *filter(None, [layout.weight])]
    rows = frame.select(*map(plain, layout.features + truth))
    if layout.weight:
        rows = rows.where(~column(layout.weight).eqNullSafe(0))
    rows = rows.withColumn(HASH, hashed(layout.features)).repartition(partitions, column(HASH))
    return rows.sortWithinPartitions(column(HASH), hashed(truth))


class Picker:
    """Holds out some of a partition's first rows, and samples the next. Their order is random."""

    def __init__(self, layout: Layout, partitions: int, sample_rows: int) -> None:
        self._layout = layout
        self.held_out = Pile(MOST_HELD_OUT / partitions, MOST_BYTES / partitions)
        self.sample = Pile(sample_rows / partitions, MOST_BYTES / partitions)
        self._labels: Any = None

    def training_rows(self, batch: Any) -> Any:
        if not self.held_out.is_full:
            hashes = batch[HASH].to_numpy()
            _, groups, copies = np.unique(hashes, return_inverse=True, return_counts=True)
            is_held = (hashes < (HELD_OUT_SHARE - 0.5) * 2.0**64) & (copies[groups] < COMMON)
            taken = hashes[is_held][: self.held_out.room(batch)]
            if len(taken):
                is_held &= hashes <= taken[-1]
                self.held_out.add(batch.filter(is_held))
                batch = batch.filter(~is_held)
        if not self.sample.is_full:
            _, firsts = np.unique(batch[HASH].to_numpy(), return_index=True)
            self._add_to_sample(batch.take(firsts[: self.sample.room(batch)]))
        if self._layout.task == "classification":
            self._add_to_sample(one_of_each_label(batch, self._layout.label, self._labels))
        return batch

    def _add_to_sample(self, rows: Any) -> None:
        if rows.num_rows:
            self.sample.add(rows)
            known = [] if self._labels is None else [self._labels]
            self._labels = pa.concat_arrays([*known, rows[self._layout.label]]).unique()


def one_of_each_label(rows: Any, label: str, known: Any) -> Any:
    """The first row of each label that is not known."""
    labels = rows[label].unique()
    if known is not None:
        labels = labels.filter(pc.invert(pc.is_in(labels, known)))
    return rows.take(pc.index_in(labels, rows[label]) if len(labels) else np.empty(0, int))


class Pile:
    """Batches, up to about some number of rows and of bytes."""

    def __init__(self, most_rows: float, most_bytes: float) -> None:
        self.batches: list[Any] = []
        self._rows_left, self._bytes_left = most_rows, most_bytes

    @property
    def is_full(self) -> bool:
        return min(self._rows_left, self._bytes_left) <= 0

    def room(self, like: Any) -> int:
        return int(min(self._rows_left, self._bytes_left * like.num_rows / (like.nbytes + 1))) + 1

    def add(self, batch: Any) -> None:
        self.batches.append(batch)
        self._rows_left -= batch.num_rows
        self._bytes_left -= batch.nbytes
