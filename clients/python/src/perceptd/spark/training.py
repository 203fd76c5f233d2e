"""The rounds, from a DataFrame to a version on the user's server."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from ..client import TASKS, Client
from ..connection import Message
from ..errors import InvalidInput, PerceptdError
from ..spec import training_spec
from ..table import Task, check_task
from .mixing import Mixer, loss
from .partitions import Partition, Partitions
from .picking import Picked, Picker
from .rows import Layout, check_kinds, deal, find_task
from .sidecar import sidecars

ALGORITHMS = ("sgd", "perceptron", "passive-aggressive")
# The rounds decide these.
RESERVED = {
    "initial_planes",
    "initial_spread",
    "initial_version",
    "keep_features",
    "max_epochs",
    "metric",
    "probability_slope",
    "tolerance",
    "validation_fraction",
}
# A round must lower the loss by this fraction to count as progress.
LEAST_GAIN = 1e-3
LEAST_ROWS_TO_HOLD_OUT = 2500
# With more, the partitions would not be alike, nor the held-out rows like the rest.
MOST_COMMON_SHARE = 0.01


@dataclass
class Fit:
    # Its number on the server.
    version: int = 0
    rows: int = 0
    # After each round, on the held-out rows: the log loss, or RMSE for regression.
    losses: list[float] = field(default_factory=list)
    # Of models, to the partitions and back.
    bytes_per_round: int = 0
    # The best model so far, for `Client.import_`.
    file: bytes = field(default=b"", repr=False)


class NotServed(PerceptdError):
    """Training ended well, but the server did not take the result."""

    def __init__(self, cause: PerceptdError, result: Fit) -> None:
        super().__init__(f"{cause}; the model is in this error's `result.file`", cause.code)
        self.result = result


def fit(
    dataframe: DataFrame,
    *,
    model: str,
    label: str = "label",
    server: str | Client | None = None,
    columns: Sequence[str] | None = None,
    weight: str | None = None,
    task: Task | None = None,
    algorithm: str | None = None,
    partitions: int | None = None,
    max_rounds: int = 100,
    patience: int = 3,
    sample_rows: int = 100_000,
    seed: int = 0,
    on_round: Callable[[Fit], object] = lambda _: None,
    **settings: Any,
) -> Fit:
    """Trains on the executors, and serves the result as a new version of `model`.

    It reads `columns`, or else all but the label and the weight. The features are fitted on about
    `sample_rows` rows. It stops once `patience` rounds in a row have not lowered the loss. The
    other settings are a `TrainingSpec`'s fields.
    """
    context = dataframe.sparkSession.sparkContext
    if partitions is None:
        partitions = context.defaultParallelism
    if min(partitions, max_rounds, patience, sample_rows) < 1:
        raise ValueError("partitions, max_rounds, patience and sample_rows must be 1 or more")
    check_task(task)
    features = find_features(
        dataframe, columns, settings.pop("ignored_columns", None) or (), label, weight
    )
    settings = resolve(algorithm, {**settings, "seed": seed})

    with ExitStack() as stack:
        client = server if isinstance(server, Client) else stack.enter_context(Client(server))
        # What would keep the result off the server should show before the work, not after it.
        existing = client.model(model)
        known_task = TASKS.get(existing.task if existing else 0)
        if task and known_task not in (None, task):
            raise ValueError(f"the model {model!r} is for {known_task}; use one of another name")
        layout = Layout(features, label, weight, task or known_task or find_task(dataframe, label))

        stored, picked = store(stack, dataframe, layout, partitions, sample_rows, seed)
        own_server = stack.enter_context(stored.sidecars.connect(threads=os.cpu_count()))
        mixer = Mixer(own_server, layout, picked, settings)
        if existing:
            check_columns(existing, mixer.first)

        result, stalled = Fit(), 0
        while len(result.losses) < max_rounds and stalled < patience:
            start = context.broadcast(mixer.start)
            trained = stored.each(partial(Partition.train, start=start, settings=mixer.settings()))
            start.destroy()
            models = [found for found in trained if found]
            result.rows = sum(rows for _, rows in models)
            result.bytes_per_round = sum(len(mixer.start) + len(file) for file, _ in models)
            version, least = mixer.mix(models), min(result.losses, default=math.inf)
            stalled = 0 if loss(version) < least * (1 - LEAST_GAIN) else stalled + 1
            if loss(version) <= least:
                result.file = mixer.export(version)
            result.losses.append(loss(version))
            on_round(result)
        try:
            result.version = client.import_(model, result.file)
        except PerceptdError as error:
            raise NotServed(error, result) from None
    return result


def store(
    stack: ExitStack, frame: DataFrame, layout: Layout, partitions: int, sample_rows: int, seed: int
) -> tuple[Partitions, list[Picked]]:
    """Stores the rows beside the executors, and again if they turn out few or repetitive."""
    setting = frame.sparkSession.sparkContext.getConf().get
    host = setting("spark.driver.host", "localhost")
    driver = (setting("spark.driver.bindAddress", host), host, int(setting("spark.task.cpus", "1")))
    attempt = stack.enter_context(ExitStack())

    def attempt_to(*, spreads: bool, holds_out: bool) -> tuple[Partitions, list[Picked]]:
        attempt.close()
        servers = attempt.enter_context(sidecars(*driver))
        picker = partial(Picker, layout, partitions, sample_rows, holds_out)
        rows = deal(frame, layout, partitions, seed, spreads)
        stored = attempt.enter_context(closing(Partitions(rows, layout, servers, picker)))
        return stored, stored.each(Partition.read_picked)

    stored, picked = attempt_to(spreads=False, holds_out=True)
    rows, common = sum(part.rows for part in picked), sum(part.common for part in picked)
    spreads, holds_out = common > MOST_COMMON_SHARE * rows, rows >= LEAST_ROWS_TO_HOLD_OUT
    if spreads or (not holds_out and any(part.held_out for part in picked)):
        return attempt_to(spreads=spreads, holds_out=holds_out)
    return stored, picked


def check_columns(model: Message, version: Message) -> None:
    known = {column.name: (column.kind, column.width) for column in model.columns}
    for column in version.columns:
        own = (column.kind, column.width)
        if known.get(column.name, None if model.closed else own) != own:
            raise ValueError(
                f"column {column.name!r} does not fit the model {model.name!r}; name another"
            )


def resolve(algorithm: str | None, settings: dict[str, Any]) -> dict[str, Any]:
    """As on one server, features are searched for unless an algorithm is named."""
    settings = {name: value for name, value in settings.items() if value is not None}
    if algorithm is None:
        algorithm, settings = "sgd", {"features": "auto", **settings}
    if algorithm not in ALGORITHMS:
        problem = f"{algorithm!r} cannot be trained in parts; choose from {', '.join(ALGORITHMS)}"
        raise InvalidInput(problem, "INVALID_ARGUMENT")
    if reserved := RESERVED & settings.keys():
        raise TypeError(f"{min(reserved)!r} does not apply on Spark; see max_rounds and patience")
    training_spec(settings)
    return {**settings, "algorithm": algorithm}


def find_features(
    frame: DataFrame,
    columns: Sequence[str] | None,
    ignored: Sequence[str],
    label: str,
    weight: str | None,
) -> list[str]:
    truth = [label, *filter(None, [weight])]
    chosen = columns or (name for name in frame.columns if name not in truth)
    features = [name for name in chosen if name not in ignored]
    for name in [*features, *truth, *ignored]:
        if frame.columns.count(name) != 1:
            raise ValueError(f"the DataFrame must have one column {name!r}; it has {frame.columns}")
    if not features or len({*features, *truth}) < len(features + truth):
        raise ValueError("name each column once, and at least one besides the label")
    check_kinds(frame, features + truth)
    return features
