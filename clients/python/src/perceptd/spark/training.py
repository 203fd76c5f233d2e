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
from ..errors import InvalidInput
from ..spec import training_spec
from ..table import Task
from .mixing import Mixer, loss
from .partitions import Partition, Partitions
from .rows import Layout, Picker, deal, find_task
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


@dataclass
class Fit:
    # Its number on the server.
    version: int = 0
    rows: int = 0
    # After each round, on the held-out rows: the log loss, or RMSE for regression.
    losses: list[float] = field(default_factory=list)
    # Of models, to the partitions and back.
    bytes_per_round: int = 0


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
    settings = resolve(algorithm, {**settings, "seed": seed})
    features = find_features(dataframe, columns, label, weight)

    with ExitStack() as stack:
        client = server if isinstance(server, Client) else stack.enter_context(Client(server))
        # A wrong address should show before the work, not after it.
        existing = client.model(model)
        task = task or TASKS.get(existing.task if existing else 0) or find_task(dataframe, label)
        layout = Layout(features, label, weight, task)

        host = context.getConf().get("spark.driver.host", "localhost")
        bind = context.getConf().get("spark.driver.bindAddress", host)
        threads = int(context.getConf().get("spark.task.cpus", "1"))
        servers = stack.enter_context(sidecars(bind, host, threads))
        own_server = stack.enter_context(servers.connect(threads=os.cpu_count()))
        picker = partial(Picker, layout, partitions, sample_rows)
        rows = deal(dataframe, layout, partitions, seed)
        stored = stack.enter_context(closing(Partitions(rows, layout, servers, picker)))
        mixer = Mixer(own_server, layout, stored.each(Partition.sample_and_held_out), settings)

        result, best, stalled = Fit(), b"", 0
        while len(result.losses) < max_rounds and stalled < patience:
            start = context.broadcast(mixer.start)
            trained = stored.each(partial(Partition.train, start=start, settings=mixer.settings()))
            start.destroy()
            models = [found for found in trained if found]
            result.rows = sum(rows for _, rows in models)
            result.bytes_per_round = sum(len(mixer.start) + len(file) for file, _ in models)
            version, least = mixer.mix(models), min(result.losses, default=math.inf)
            stalled = 0 if loss(version) < least * (1 - LEAST_GAIN) else stalled + 1
            best = mixer.export(version) if loss(version) <= least else best
            result.losses.append(loss(version))
            on_round(result)
        result.version = client.import_(model, best)
    return result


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
    frame: DataFrame, columns: Sequence[str] | None, label: str, weight: str | None
) -> list[str]:
    truth = [label, *filter(None, [weight])]
    features = list(columns or (name for name in frame.columns if name not in truth))
    for name in features + truth:
        if frame.columns.count(name) != 1:
            raise ValueError(f"the DataFrame must have one column {name!r}; it has {frame.columns}")
    if not features or len({*features, *truth}) < len(features + truth):
        raise ValueError("name each column once, and at least one besides the label")
    return features
