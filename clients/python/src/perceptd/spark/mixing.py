"""The driver's side of the rounds. Its own server does the arithmetic."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..client import Client
from ..connection import Fields, Message
from .picking import Picked
from .rows import Layout

MODEL = "mixed"
# With fewer held-out rows, validation is noise.
LEAST_HELD_OUT = 30
# The result is a mean over the rounds, which gives the nth this many nths of its weight.
RECENCY = 3
# Settings that only the first job takes, since the rounds keep its features.
FEATURE_SETTINGS = {
    "features",
    "tokenizer",
    "text_columns",
    "category_columns",
    "positive_label",
    "bins",
    "ngrams",
    "pairs",
    "exact_columns",
    "date_columns",
    "day_first",
    "robust",
    "hold_targets",
    "conditions",
    "interactions",
    "vector_lengths",
}


class Mixer:
    def __init__(
        self,
        server: Client,
        layout: Layout,
        picked: list[Picked],
        settings: Fields,
    ) -> None:
        """Fits the features, and the first weights, on each partition's sample."""
        self._server, self._layout = server, layout
        batches = [batch for part in picked for batch in part.sample]
        held_out = [batch for part in picked for batch in part.held_out]
        if not batches:
            raise ValueError("the DataFrame has no rows")
        schema = batches[0].schema
        sample, validation = (pa.Table.from_batches(part, schema) for part in (batches, held_out))
        if layout.task == "classification":
            is_known = pc.is_in(validation[layout.label], sample[layout.label].unique())
            sample = pa.concat_tables([sample, validation.filter(pc.invert(is_known))])
            validation = validation.filter(is_known)

        server.call("CreateModel", name=MODEL, retention={"versions": 2 * len(picked) + 8})
        job = server.train(MODEL, uploads=[self._upload(sample)], **{**settings, "max_epochs": 1})
        self._validation = self._upload(validation if len(validation) >= LEAST_HELD_OUT else sample)
        self.first = server.call("GetVersion", model=MODEL, version=job.version).version
        self._settings = {n: v for n, v in settings.items() if n not in FEATURE_SETTINGS}
        self._partitions = sum(bool(part.sample) for part in picked)
        self._mean, self._rounds = 0, 0
        # Where the next round starts.
        self.start = server.export(MODEL)

    def _upload(self, rows: Any) -> int:
        first = {"model": MODEL, "file_layout": self._layout.table(rows[:1]).layout}
        messages = (m for batch in rows.to_batches() for m in self._layout.messages(batch))
        return int(self._server.call("AddSamples", [first, *messages, {"commit": True}]).upload.id)

    def settings(self) -> Fields:
        """For the next round's jobs."""
        first = self.first.spec
        settings = {**self._settings, "max_epochs": 1, "seed": first.seed + self._rounds + 1}
        if first.HasField("l2"):
            # The objective is a sum over the partitions, so each has its share of the penalties.
            settings |= {"l1": first.l1 / self._partitions, "l2": first.l2 / self._partitions}
        else:
            # Unset, it would keep the last weights of a partition that made no mistake.
            settings.setdefault("average", True)
        return settings

    def mix(self, models: list[tuple[bytes, int]]) -> Message:
        """Ends a round, and returns the `Version` that would be the result if it were the last."""
        parts: list[Fields] = [
            {"version": self._server.import_(MODEL, file), "rows": rows} for file, rows in models
        ]
        mixed, rows = self._merge(parts), sum(rows for _, rows in models)
        self.start = self.export(mixed)
        self._rounds += 1
        share = min(1, RECENCY / self._rounds)
        parts = [{"version": mixed.number, "rows": rows * share}]
        if share < 1:
            parts.append({"version": self._mean, "rows": rows * (1 - share)})
        mean = self._merge(parts, validation_upload_id=self._validation)
        self._mean = mean.number
        return mean

    def _merge(self, parts: list[Fields], **fields: Any) -> Message:
        return self._server.call(
            "MergeVersions", model=MODEL, parts=parts, promote=False, **fields
        ).version

    def export(self, version: Message) -> bytes:
        return self._server.export(MODEL, version=version.number)


def loss(version: Message) -> float:
    metrics = version.validation_metrics
    if metrics.HasField("log_loss"):
        return float(metrics.log_loss)
    return float(metrics.rmse if metrics.HasField("rmse") else 1 - metrics.accuracy)
