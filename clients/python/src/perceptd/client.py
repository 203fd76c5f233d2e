"""The client."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .connection import METHODS, Connection, Fields, Message
from .errors import JobFailed, PerceptdError
from .progress import Progress
from .spec import training_spec
from .table import CHUNK_ROWS, Data, Table, Task, check_task
from .unfamiliar import Unfamiliar

AnyClient = TypeVar("AnyClient", bound="Client")
TASKS: dict[int, Task] = {1: "classification", 2: "regression"}
KINDS = {1: "numbers", 2: "strings", 3: "vectors", 4: "sparse"}
# Half of the server's usual limit on the class scores in a reply.
MOST_CLASS_SCORES = 1 << 19


@dataclass(frozen=True)
class Prediction:
    """Arrays in the order of the rows. Those that do not apply are empty."""

    version: int
    labels: NDArray[np.object_]
    # Of two classes the signed score and the positive one's probability; of more, the winner's.
    scores: NDArray[np.float64]
    probabilities: NDArray[np.float64]
    positive_label: str | None
    # For regression.
    values: NDArray[np.float64]
    # With `all_classes`, the classes, and a column for each.
    classes: list[str]
    class_scores: NDArray[np.float64]
    class_probabilities: NDArray[np.float64]


class Client:
    """A connection to a server, which threads may share.

    `server`, `token` and `ca_cert` default to PERCEPTD_SERVER, PERCEPTD_TOKEN and PERCEPTD_CA_CERT.
    Calls are retried for `patience` seconds while the server is away. Work of over a second shows a
    progress bar: by default, on a terminal or in a notebook.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        ca_cert: str | Path | None = None,
        patience: float = 30,
        progress: bool | None = None,
    ) -> None:
        self._connection = Connection(server, token, ca_cert, patience)
        self._progress = partial(Progress, progress)

    def __enter__(self: AnyClient) -> AnyClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def call(
        self, name: str, messages: Iterable[Fields] | None = None, /, **fields: Any
    ) -> Message:
        """Makes any call of the API, once, with these fields or with a stream of messages."""
        if name not in METHODS:
            raise ValueError(f"there is no call {name!r}; choose from {', '.join(METHODS)}")
        if METHODS[name].client_streaming:
            if METHODS[name].server_streaming:
                raise ValueError(f"{name} streams both ways; use generated stubs for it")
            return self._connection.call(name, [fields] if messages is None else messages)
        if METHODS[name].server_streaming:
            return self._connection.stream(name, fields)
        return self._connection.call(name, fields)

    def _retry(self, name: str, /, **fields: Any) -> Message:
        return self._connection.retrying(lambda: self._connection.call(name, fields))

    def model(self, name: str) -> Message | None:
        """Its `Model` message, or `None` if there is none of that name."""
        try:
            return self._retry("GetModel", name=name).model
        except PerceptdError as error:
            if error.code != "NOT_FOUND":
                raise
            return None

    def delete(self, model: str) -> None:
        self.call("DeleteModel", name=model)

    def upload(
        self, model: str, x: Data, y: Data, *, weights: Data = None, task: Task | None = None
    ) -> int:
        """Stores rows, all or nothing, creating the model if need be. Returns the upload's id."""
        return self._store(model, self._lesson(model, x, y, weights, task), str(uuid.uuid4()))

    def _store(self, model: str, table: Table, request_id: str) -> int:
        first = {"model": model, "request_id": request_id, "file_layout": table.layout}
        return int(
            self._send("AddSamples", "uploading", first, table, [{"commit": True}]).upload.id
        )

    def train(
        self,
        model: str,
        x: Data = None,
        y: Data = None,
        *,
        weights: Data = None,
        task: Task | None = None,
        uploads: Iterable[int] = (),
        promote: bool = True,
        **settings: Any,
    ) -> Message:
        """Trains on these rows and uploads, or else on all samples, and returns the finished `Job`.

        The settings are a `TrainingSpec`'s fields. The same rows are stored only once.
        Ctrl-C cancels the job.
        """
        spec = training_spec(settings)
        uploads, is_new = list(uploads), False
        if x is not None or y is not None:
            table = self._lesson(model, x, y, weights, task)
            fingerprint = table.fingerprint()
            stored = self._retry("ListUploads", model=model, request_id=fingerprint).uploads
            is_new = not stored
            uploads.append(self._store(model, table, fingerprint) if is_new else stored[0].id)
        request = {"model": model, "spec": spec, "upload_ids": uploads, "promote": promote}
        try:
            job = self._retry("StartJob", request_id=str(uuid.uuid4()), **request).job
        except PerceptdError as error:
            if is_new and error.code in ("INVALID_ARGUMENT", "FAILED_PRECONDITION"):
                self.call("DeleteUpload", model=model, id=uploads[-1])
            raise
        try:
            job = self._wait(job.id)
        except KeyboardInterrupt:
            self.call("CancelJob", id=job.id)
            raise
        if not job.HasField("version"):
            reasons = job.DESCRIPTOR.fields_by_name["stop_reason"].enum_type.values_by_number
            reason = reasons[job.stop_reason].name.removeprefix("STOP_REASON_")
            raise JobFailed(job.message or "the job was cancelled", reason)
        return job

    def _wait(self, job: str) -> Message:
        request: Fields = {"id": job}

        def watch() -> Message:
            for event in self._connection.stream("WatchJob", request):
                request["after_sequence"] = event.sequence
                progress.show_event(event)
            return event.job

        with self._progress("training") as progress:
            return self._connection.retrying(watch)

    def learn(
        self, model: str, x: Data, y: Data, *, weights: Data = None, task: Task | None = None
    ) -> Message:
        """Teaches rows in order, each once, and returns the last `LearnResponse`.

        Each chunk of about 2 MiB is learned whole or not at all.
        """
        table, unfamiliar = self._lesson(model, x, y, weights, task), Unfamiliar()
        for rows, columns in self._chunks("learning", table):
            reply = self._chunk(
                "Learn", rows, model=model, columns=columns, request_id=str(uuid.uuid4())
            )
            unfamiliar.add(reply, rows.start)
        unfamiliar.warn()
        return reply

    def predict(
        self,
        model: str,
        x: Data,
        *,
        version: int | None = None,
        threshold: float | None = None,
        all_classes: bool = False,
    ) -> Prediction:
        request = {
            "model": model,
            "version": version,
            "threshold": threshold,
            "all_classes": all_classes,
        }
        table, replies, most_rows = self._table(model, x), [], CHUNK_ROWS
        if all_classes and table.rows > 50:
            empty = self._retry("Predict", **request)
            most_rows = max(1, MOST_CLASS_SCORES // max(1, len(empty.classes)))
        unfamiliar = Unfamiliar()
        for rows, columns in self._chunks("predicting", table, most_rows):
            reply = self._chunk("Predict", rows, columns=columns, **request)
            replies.append(reply)
            unfamiliar.add(reply, rows.start)
            # A job that ends meanwhile must not answer for the rest.
            if not reply.learned_rows:
                request["version"] = reply.version
        unfamiliar.warn()
        first = replies[0] if replies else self._retry("Predict", **request)

        def joined(field: str, kind: type = np.float64) -> NDArray[Any]:
            parts: list[NDArray[Any]] = [
                np.array(getattr(r, field)[:], kind) for r in replies or [first]
            ]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        def by_class(field: str) -> NDArray[np.float64]:
            return joined(field).reshape(-1, len(first.classes) or 1)

        return Prediction(
            version=first.version,
            labels=joined("labels", object),
            scores=joined("scores"),
            probabilities=joined("probabilities"),
            positive_label=first.positive_label or None,
            values=joined("values"),
            classes=list(first.classes),
            class_scores=by_class("class_scores"),
            class_probabilities=by_class("class_probabilities"),
        )

    def evaluate(
        self, model: str, x: Data, y: Data, *, weights: Data = None, version: int | None = None
    ) -> Message:
        """Returns `Metrics`, such as `accuracy` or `rmse`."""
        task = TASKS.get(self._retry("GetModel", name=model).model.task, "classification")
        table = self._table(model, x).teach(y, weights, task)
        reply = self._send("Evaluate", "evaluating", {"model": model, "version": version}, table)
        unfamiliar = Unfamiliar()
        unfamiliar.add(reply)
        unfamiliar.warn()
        return reply.metrics

    def export(self, model: str, *, version: int | None = None) -> bytes:
        """What `perceptd export` writes."""
        request = {"model": model, "version": version}
        pieces = partial(self._connection.stream, "ExportModel", request)
        return self._connection.retrying(lambda: b"".join(piece.data for piece in pieces()))

    def import_(self, model: str, file: bytes) -> int:
        """Serves an export as a new version, creating the model if need be. Returns its number."""
        starts = range(0, len(file) + 1, 1 << 20)
        pieces = ({"model": model, "data": file[start : start + (1 << 20)]} for start in starts)
        return int(self.call("ImportModel", pieces).version.number)

    def _table(self, model: str, x: Data) -> Table:
        def known_kinds() -> dict[str, str]:
            found = self.model(model)
            known = [*found.columns, *found.serving.columns] if found else []
            return {column.name: KINDS[column.kind] for column in known}

        return Table(x, known_kinds)

    def _lesson(self, model: str, x: Data, y: Data, weights: Data, task: Task | None) -> Table:
        """The rows, once they have a model to go to."""
        check_task(task)
        found = self.model(model)
        table = self._table(model, x).teach(
            y, weights, task or TASKS.get(found.task if found else 0)
        )
        if not table.rows:
            raise ValueError("x has no rows")
        try:
            if not found:
                self._retry("CreateModel", name=model, file_layout=table.layout)
        except PerceptdError as error:
            if error.code != "ALREADY_EXISTS":
                raise
        return table

    def _chunks(
        self, work: str, table: Table, most_rows: int = CHUNK_ROWS
    ) -> Iterator[tuple[slice, Fields]]:
        with self._progress(work, table.rows) as progress:
            for rows, columns in table.chunks(most_rows):
                yield rows, columns
                progress.show_rows(rows.stop)

    def _chunk(self, name: str, rows: slice, /, **fields: Any) -> Message:
        try:
            return self._retry(name, **fields)
        except PerceptdError as error:
            raise error.after_rows(rows.start) from None

    def _send(
        self, name: str, work: str, first: Fields, table: Table, last: Iterable[Fields] = ()
    ) -> Message:
        def messages() -> Iterator[Fields]:
            yield first
            yield from ({"columns": columns} for _, columns in self._chunks(work, table))
            yield from last

        return self._connection.retrying(lambda: self._connection.call(name, messages()))
