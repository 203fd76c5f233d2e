"""Times `perceptd.spark.fit` beside MLlib's LogisticRegression, from the same Parquet files.

MLlib gets the fewest iterations that bring it within 0.1 points of our test accuracy.
"""

import sys
import tempfile
import time
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.functions import array_to_vector

from cluster import cluster
from perceptd.spark import fit
from server import BINARY, Matrix, serve

WIDTH, FILE_ROWS = 100, 625_000


def parts() -> Iterator[tuple[Matrix, Matrix]]:
    """Columns that are correlated, as measurements are, with labels from a logistic model."""
    random = np.random.default_rng(0)
    spectrum = 1 / np.sqrt(np.arange(1, WIDTH + 1))
    mixing = (spectrum[:, None] * random.standard_normal((WIDTH, WIDTH))).astype(np.float32)
    plane = random.standard_normal(WIDTH) / 2
    while True:
        hidden = random.standard_normal((FILE_ROWS, WIDTH), np.float32)
        yield hidden @ mixing, (hidden @ plane + random.logistic(size=FILE_ROWS) > 0).astype(int)


def main(rows: int = 5_000_000) -> None:
    made = parts()
    test_x, test_y = (part[:200_000] for part in next(made))
    # Numbers hardly compress, and whoever went first would pay for touching the heap.
    heap = "-Xms6g -XX:+AlwaysPreTouch"
    executors = cluster(BINARY, 6144, shuffle_compress="false", executor_extraJavaOptions=heap)
    with tempfile.TemporaryDirectory() as folder, executors as spark, serve() as server:
        for number, (x, y) in zip(range(rows // FILE_ROWS), made, strict=False):
            vectors = pa.FixedSizeListArray.from_arrays(x.ravel(), WIDTH)
            table = pa.table({"features": vectors, "label": y})
            parquet.write_table(table, Path(folder, f"{number}.parquet"), use_dictionary=False)
        frame = spark.read.parquet(folder)

        def theirs(data: Any, iterations: int) -> float:
            model = LogisticRegression(maxIter=iterations, tol=0).fit(data)
            scores = test_x @ model.coefficients.toArray() + model.intercept
            return float(np.mean((scores > 0) == test_y))

        def vectors(data: Any) -> Any:
            return data.withColumn("features", array_to_vector(data.features))

        # Both sides are timed on warm executors.
        ours = partial(fit, model="m", server=server, algorithm="sgd", task="classification")
        few = frame.sample(0.05, 0).coalesce(2)
        ours(few, max_rounds=3)

        ends = [time.perf_counter()]
        result = ours(frame, on_round=lambda _: ends.append(time.perf_counter()))
        took, accuracy = (
            time.perf_counter() - ends[0],
            server.evaluate("m", test_x, test_y).accuracy,
        )
        each = np.median(np.diff(ends)[1:])
        print(
            f"perceptd: {took:.1f} s, {accuracy:.2%}; {len(result.losses)} rounds of {each:.2f} s"
        )
        print(f"A round moves {result.bytes_per_round:,} bytes.", flush=True)

        # A sample tells about how many iterations it will take.
        few, goal = vectors(few).cache(), accuracy - 0.001
        iterations = bisect_left(range(128), True, 1, key=lambda n: theirs(few, n) >= goal)
        few.unpersist()
        start = time.perf_counter()
        reached, their_time = theirs(vectors(frame), iterations), time.perf_counter() - start
        print(f"MLlib: {their_time:.1f} s, {reached:.2%}; {iterations} iterations")
        print(f"{their_time / took:.1f}× as fast")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
