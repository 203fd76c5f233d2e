"""Times `perceptd.spark.fit` beside MLlib's LogisticRegression, on one cluster and one Parquet file.

MLlib gets the fewest iterations that bring it within 0.1 points of our test accuracy.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.functions import array_to_vector

from cluster import cluster
from comparison import seconds
from perceptd.spark import fit
from server import Matrix, serve

WIDTH, FILE_ROWS, PARTITIONS = 100, 625_000, 8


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
    with tempfile.TemporaryDirectory() as folder, cluster(6144) as spark, serve() as server:
        for number, (x, y) in zip(range(rows // FILE_ROWS), made, strict=False):
            vectors = pa.FixedSizeListArray.from_arrays(x.ravel(), WIDTH)
            table = pa.table({"features": vectors, "label": y})
            parquet.write_table(table, Path(folder, f"{number}.parquet"), use_dictionary=False)
        frame = spark.read.parquet(folder)

        def theirs(data: Any, iterations: int) -> Any:
            vectors = data.withColumn("features", array_to_vector("features"))
            return LogisticRegression(maxIter=iterations, tol=0).fit(vectors)

        def ours(data: Any, **options: Any) -> Any:
            options |= {"algorithm": "sgd", "task": "classification", "partitions": PARTITIONS}
            return fit(data, model="m", server=server, **options)

        # Both sides are timed on warm executors.
        few = frame.limit(200_000).repartition(2)
        theirs(few, 5)
        ours(few)

        ends = [time.perf_counter()]
        result = ours(frame, on_round=lambda _: ends.append(time.perf_counter()))
        took, accuracy = time.perf_counter() - ends[0], server.evaluate("m", test_x, test_y).accuracy
        each = np.median(np.diff(ends)[1:])
        print(f"perceptd: {took:.1f} s, {accuracy:.2%}; {len(result.losses)} rounds of {each:.2f} s")
        print(f"A round moves {result.bytes_per_round:,} bytes.")

        for iterations in (3, 5, 8, 12, 16, 20, 25, 30, 40, 60, 100):
            models: list[Any] = []
            their_time = seconds(lambda: models.append(theirs(frame, iterations)))  # noqa: B023
            scores = test_x @ models[0].coefficients.toArray() + models[0].intercept
            reached = np.mean((scores > 0) == test_y)
            print(f"MLlib, {iterations} iterations: {their_time:.1f} s, {reached:.2%}", flush=True)
            if reached >= accuracy - 0.001:
                break
        print(f"{their_time / took:.1f}× as fast")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
