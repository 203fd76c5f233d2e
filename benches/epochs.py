"""Five shuffled epochs on raw float32 features, against scikit-learn's `fit` with n_jobs=2."""

import tempfile
from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import Any

from sklearn.linear_model import Perceptron, SGDClassifier

from comparison import Comparison, seconds
from datasets import DATASETS, Split
from server import Json, Server, serve

EPOCHS = 5
ROUNDS = 3
PEER = {"max_iter": EPOCHS, "tol": None, "n_jobs": 2, "random_state": 0}


def train(server: Server, spec: Json) -> None:
    if server.train("bench", features="raw", max_epochs=EPOCHS, **spec).epochs != EPOCHS:
        raise RuntimeError("the job stopped early, so the times cannot be compared")


def compare(work: str, data: Split, peer: Any, spec: Json) -> Iterator[Comparison]:
    """A first job, in a new process, must also read, check and encode the stored samples."""
    theirs, firsts, repeats = [], [], []
    with tempfile.TemporaryDirectory() as data_dir:
        with serve(data_dir) as server:
            server.upload("bench", data.x, data.y)
        for _ in range(ROUNDS):
            theirs.append(seconds(partial(peer.fit, data.x, data.y)))
            with serve(data_dir) as server:
                firsts.append(seconds(partial(train, server, spec)))
                memory = server.mebibytes()
                repeats += [seconds(partial(train, server, spec)) for _ in range(2)]
                ours = f"{server.evaluate('bench', data.test_x, data.test_y).accuracy:.2%}"
    base, accuracy = median(theirs), f"{peer.score(data.test_x, data.test_y):.2%}"
    yield Comparison(work, "scikit-learn", base, median(repeats), accuracy, ours)
    yield Comparison("  as a first job", "", base, median(firsts), "", f"{memory} MiB")


def perceptron() -> Iterator[Comparison]:
    for name, data in DATASETS.items():
        yield from compare(
            f"Perceptron, {name}", data(), Perceptron(**PEER), {"algorithm": "perceptron"}
        )


def sgd() -> Iterator[Comparison]:
    for name, data in DATASETS.items():
        peer = SGDClassifier(loss="log_loss", **PEER)
        yield next(compare(f"Logistic SGD, {name}", data(), peer, {"algorithm": "sgd"}))
