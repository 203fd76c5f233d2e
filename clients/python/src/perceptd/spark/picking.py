"""Picks the rows of a partition that the driver needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .rows import COMMON, HASH, Layout

HELD_OUT_SHARE = 0.02
MOST_HELD_OUT = 50_000
# For the sample and for the held-out rows, each.
MOST_BYTES = 128 << 20


@dataclass
class Picked:
    sample: list[Any]
    held_out: list[Any]
    # About how many of the partition's rows are common, and how many it has.
    common: int
    rows: int


class Picker:
    """Holds out some of a partition's first rows, and samples the next. Their order is random."""

    def __init__(self, layout: Layout, partitions: int, sample_rows: int, holds_out: bool) -> None:
        self._layout = layout
        self._held_out = Pile(holds_out * MOST_HELD_OUT / partitions, MOST_BYTES / partitions)
        self._sample = Pile(sample_rows / partitions, MOST_BYTES / partitions)
        self._labels: Any = None
        self.picked = Picked(self._sample.batches, self._held_out.batches, 0, 0)

    def training_rows(self, dealt: Any) -> Any:
        batch = self._layout.named(dealt)
        hashes = batch[HASH].to_numpy()
        _, copies = np.unique(hashes, return_counts=True)
        is_common = np.repeat(copies >= COMMON, copies)
        self.picked.common += int(is_common.sum())
        self.picked.rows += len(batch)
        if not self._held_out.is_full:
            is_held = (hashes < (HELD_OUT_SHARE - 0.5) * 2.0**64) & ~is_common
            taken = hashes[is_held][: self._held_out.room(batch)]
            if len(taken):
                is_held &= hashes <= taken[-1]
                self._held_out.add(batch.filter(is_held))
                batch = batch.filter(~is_held)
        if not self._sample.is_full:
            # Unlike a slice, this does not bring the whole batch along.
            self._add_to_sample(batch.take(np.arange(min(len(batch), self._sample.room(batch)))))
        if self._layout.task == "classification":
            self._add_to_sample(one_of_each_label(batch, self._layout.label, self._labels))
        return batch

    def _add_to_sample(self, rows: Any) -> None:
        if rows.num_rows:
            self._sample.add(rows)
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
