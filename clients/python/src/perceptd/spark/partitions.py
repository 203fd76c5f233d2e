"""Partitions that are stored beside the executors, and work on them."""

import os
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from pyspark import TaskContext
from pyspark.sql import DataFrame

from .. import errors
from ..connection import Fields
from .picking import Picked, Picker
from .rows import Layout
from .sidecar import Sidecars

T = TypeVar("T")


@dataclass(frozen=True)
class Partition:
    """One partition, as an executor sees it."""

    sidecars: Sidecars
    number: int

    @property
    def model(self) -> str:
        return f"partition {self.number}"

    @property
    def picked(self) -> Path:
        """The rows that the driver wants. The file is there once the others are stored."""
        return self.sidecars.folder() / self.model

    def store(self, layout: Layout, picker: Picker, batches: Iterable[Any]) -> None:
        def messages() -> Iterator[Fields]:
            yield {"model": self.model}
            yield from (message for rows in training for message in layout.messages(rows))
            yield {"commit": True}

        training: Iterator[Any] = filter(len, map(picker.training_rows, batches))
        with self.sidecars.connect() as server:
            if self.picked.exists():
                return
            if not server.model(self.model):
                server.call("CreateModel", name=self.model, retention={"versions": 4, "jobs": 2})
            if (first := next(training, None)) is not None:
                training = chain([first], training)
                server.call("AddSamples", messages())
        unfinished = self.picked.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(pickle.dumps(picker.picked))
        unfinished.rename(self.picked)

    def read_picked(self) -> Picked:
        picked: Picked = pickle.loads(self.picked.read_bytes())
        return picked

    def train(self, start: Any, settings: Fields) -> tuple[bytes, int] | None:
        """A broadcast model after one more epoch, and how many rows that had, if any."""
        with self.sidecars.connect() as server:
            # A task that was cut off at the last moment may have stored the rows twice.
            uploads = server.call("ListUploads", model=self.model).uploads
            if not uploads:
                return None
            version = server.import_(self.model, start.value)
            job = server.train(
                self.model,
                uploads=[uploads[0].id],
                promote=False,
                initial_version=version,
                keep_features=True,
                **settings,
            )
            return server.export(self.model, version=job.version), job.rows


class Partitions:
    """Spark caches an empty block where each was stored, and so sends later tasks there. If that
    executor is lost, Spark makes the block again, which stores the rows again."""

    def __init__(
        self, rows: DataFrame, layout: Layout, sidecars: Sidecars, picker: Callable[[], Picker]
    ) -> None:
        def store(batches: Iterable[Any]) -> Iterator[Any]:
            task = TaskContext.get()
            assert task is not None
            with without_row_numbers():
                Partition(sidecars, task.partitionId()).store(layout, picker(), batches)
            yield from ()

        self.sidecars = sidecars
        self._storing = rows.mapInArrow(store, "nothing int").rdd
        self._stored = self._storing.map(id).cache()

    def each(self, work: Callable[[Partition], T]) -> list[T]:
        """The results in order."""
        visit = partial(visit_if_stored, self.sidecars, work)
        try:
            results = dict(self._stored.mapPartitionsWithIndex(visit).collect())
            # Spark moves a task that has waited long, and a server may have been killed.
            moved = [n for n in range(self._stored.getNumPartitions()) if n not in results]
            if moved:
                again = self._storing.mapPartitionsWithIndex(visit)
                results.update(again.context.runJob(again, iter, moved))
        except Exception as failure:
            raise own_error(failure) or failure from None
        return [results[number] for number in range(self._stored.getNumPartitions())]

    def close(self) -> None:
        self._stored.unpersist()


def visit_if_stored(
    sidecars: Sidecars, work: Callable[[Partition], T], number: int, storing: Iterable[Any]
) -> Iterator[tuple[int, T]]:
    list(storing)
    sidecars.connect().close()
    if (partition := Partition(sidecars, number)).picked.exists():
        with without_row_numbers():
            yield number, work(partition)


@contextmanager
def without_row_numbers() -> Iterator[None]:
    """A row's place in a partition means nothing to the user."""
    try:
        yield
    except errors.PerceptdError as error:
        raise type(error)(error.fault, error.code) from None


def own_error(failure: Exception) -> Exception | None:
    """An executor's error, without the pages of tracebacks that Spark wraps it in."""
    ours = r"^(?:perceptd\.errors\.(\w+)|ValueError(?=: column )): (.*)"
    found = re.search(ours, str(failure), re.MULTILINE)
    return found and getattr(errors, found[1] or "InvalidInput")(found[2])
