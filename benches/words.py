"""From texts to word counts. Our time is a whole first job: that, an epoch and a save."""

import tempfile
from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from comparison import Comparison, seconds
from server import serve

TEXTS = 500_000
SPEC = {
    "algorithm": "perceptron",
    "features": "raw",
    "tokenizer": "count_vectorizer",
    "max_epochs": 1,
}


def texts(count: int, length: int = 15) -> list[str]:
    """Words of 2 to 9 letters from a vocabulary of 50,000, the nth commonest weighted by 1/n."""
    random = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    known = np.array(
        ["".join(random.choice(letters, random.integers(2, 10))) for _ in range(50_000)], object
    )
    shares = 1 / np.arange(1, len(known) + 1)
    drawn = random.choice(known, (count, length), p=shares / shares.sum())
    return [" ".join(row).capitalize() + "." for row in drawn]


def words() -> Iterator[Comparison]:
    rows, peer, theirs, ours = texts(TEXTS), CountVectorizer(), [], []
    with tempfile.TemporaryDirectory() as data_dir:
        with serve(data_dir) as server:
            server.upload("bench", rows, np.arange(TEXTS) % 2)
        for _ in range(3):
            theirs.append(seconds(partial(peer.fit_transform, rows)))
            with serve(data_dir) as server:
                ours.append(seconds(partial(server.train, "bench", **SPEC)))  # type: ignore[arg-type]
                found = server.call("GetModel", name="bench").model.serving.feature_count
    counts = [f"{count:,} words" for count in (len(peer.vocabulary_), found)]
    yield Comparison(
        f"Counting words in {TEXTS:,} texts",
        "CountVectorizer",
        median(theirs),
        median(ours),
        *counts,
    )
