"""The large data sets that the benchmarks train on."""

import gzip
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from server import Matrix

TEST_ROWS = 50_000
LABEL_NOISE = 0.1


@dataclass
class Split:
    x: Matrix
    y: NDArray[Any]
    test_x: Matrix
    test_y: NDArray[Any]


def label_and_split(x: Matrix, random: np.random.Generator) -> Split:
    """Labels rows by a random plane through their middle, and flips some labels."""
    scores = x @ random.standard_normal(x.shape[1], dtype=np.float32)
    y = ((scores > np.median(scores)) ^ (random.random(len(scores)) < LABEL_NOISE)).astype(np.int64)
    return Split(x[TEST_ROWS:], y[TEST_ROWS:], x[:TEST_ROWS], y[:TEST_ROWS])


@cache
def dense() -> Split:
    """1,000,000 rows of 100 normal numbers."""
    random = np.random.default_rng(0)
    x = random.standard_normal((1_000_000 + TEST_ROWS, 100), dtype=np.float32)
    return label_and_split(x, random)


@cache
def zipf() -> Split:
    """500,000 rows of 64 distinct indices among 2^20, the nth commonest weighted by 1/n."""
    random = np.random.default_rng(0)
    rows, per_row, width = 500_000 + TEST_ROWS, 64, 1 << 20
    cumulative = np.cumsum(1 / np.arange(1, width + 1))

    def draw(count: int) -> Matrix:
        return np.searchsorted(cumulative, random.random(count) * cumulative[-1]).astype(np.int32)

    ranks = np.sort(draw(rows * per_row).reshape(rows, per_row))
    while (repeated := ranks[:, 1:] == ranks[:, :-1]).any():
        ranks[:, 1:][repeated] = draw(int(repeated.sum()))
        ranks.sort()
    # Common indices are scattered, as hashed features are, which is the harder case for a cache.
    indices = np.sort(random.permutation(width).astype(np.int32)[ranks]).ravel()
    values = random.random(rows * per_row, dtype=np.float32)
    offsets = np.arange(rows + 1, dtype=np.int32) * per_row
    return label_and_split(sparse.csr_matrix((values, indices, offsets), (rows, width)), random)


def fashion_mnist() -> Split:
    """Zalando's 60,000 pictures of 784 pixels in 10 classes, as Debian packages them."""
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))

    def read(name: str, header_bytes: int) -> NDArray[np.uint8]:
        data = gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header_bytes)

    def part(name: str) -> tuple[Matrix, NDArray[Any]]:
        pixels = read(f"{name}-images-idx3", 16).reshape(-1, 784)
        return pixels.astype(np.float32) / np.float32(255), read(f"{name}-labels-idx1", 8)

    return Split(*part("train"), *part("t10k"))


DATASETS: dict[str, Callable[[], Split]] = {
    "dense": dense,
    "fashion-mnist": fashion_mnist,
    "sparse": zipf,
}
