"""Deals a DataFrame's rows into partitions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, Window, functions
from pyspark.sql.types import (
    BooleanType,
    DateType,
    NullType,
    NumericType,
    StringType,
    TimestampNTZType,
    TimestampType,
)

from ..connection import Fields
from ..table import MOST_GUESSED_CLASSES, Table, Task, guess_task

HASH = "perceptd hash"
# A row with this many copies is common, not copied, and the model must learn it.
COMMON = 20


@dataclass(frozen=True)
class Layout:
    features: list[str]
    label: str
    weight: str | None
    task: Task

    @property
    def truth(self) -> list[str]:
        return [self.label, *filter(None, [self.weight])]

    def named(self, dealt: Any) -> Any:
        return dealt.rename_columns([*self.features, *self.truth, HASH])

    def table(self, rows: Any) -> Table:
        weights = self.weight and rows[self.weight].cast(pa.float64()).to_numpy(False)
        table = Table(rows.select(self.features), dict)
        return table.teach(rows[self.label].to_numpy(False), weights, self.task)

    def messages(self, rows: Any) -> Iterator[Fields]:
        return ({"columns": columns} for _, columns in self.table(rows).chunks())


def column(name: str) -> Any:
    return functions.col(f"`{name.replace('`', '``')}`")


def check_kinds(frame: DataFrame, names: list[str]) -> None:
    for name in names:
        kind = frame.schema[name].dataType
        is_number = isinstance(getattr(kind, "elementType", kind), NumericType | BooleanType)
        is_date = isinstance(kind, DateType | TimestampType | TimestampNTZType)
        if (
            not is_number
            and not is_date
            and not isinstance(kind, StringType | VectorUDT | NullType)
        ):
            remedy = "turn it into numbers or strings, or leave it out"
            raise TypeError(f"column {name!r} is {kind.simpleString()}; {remedy}")


def find_task(frame: DataFrame, label: str) -> Task:
    if frame.schema[label].dataType.typeName() in ("string", "boolean"):
        return "classification"
    found = frame.select(column(label).cast("double")).distinct().limit(MOST_GUESSED_CLASSES + 1)
    return guess_task(np.array([row[0] for row in found.collect()], float))


def deal(frame: DataFrame, layout: Layout, partitions: int, seed: int, spreads: bool) -> DataFrame:
    """Where a row ends up depends only on the rows. Equal features give neighbours, of one hash,
    unless they are common and `spreads` is set, which takes another shuffle.

    The columns are numbered, since Spark cannot pass on a name with a dot in it.
    """

    def plain(name: str) -> Any:
        is_vector = isinstance(frame.schema[name].dataType, VectorUDT)
        return functions.unwrap_udt(column(name)) if is_vector else column(name)

    def hashed(names: list[str]) -> Any:
        # Spark's hash skips a null, and so would not tell (null, 1) from (1, null).
        return functions.xxhash64(functions.lit(seed), *names, *map(functions.isnull, names))

    if layout.weight:
        frame = frame.where(~column(layout.weight).eqNullSafe(0))
    names = [f"c{number}" for number in range(len(layout.features + layout.truth))]
    features, truth = names[: len(layout.features)], names[len(layout.features) :]
    rows = frame.select(*map(plain, layout.features + layout.truth)).toDF(*names)
    rows, tie = rows.withColumn("hash", hashed(features)), hashed([*truth, "hash"])
    if spreads:
        equals = Window.partitionBy("hash")
        is_common = functions.count("*").over(equals) >= COMMON
        own = functions.xxhash64("hash", functions.row_number().over(equals.orderBy(tie)))
        rows = rows.withColumn("hash", functions.when(is_common, own).otherwise(rows.hash))
    return rows.repartition(partitions, "hash").sortWithinPartitions("hash", tie)
