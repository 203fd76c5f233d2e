"""Test accuracy in 8 partitions on Spark, beside one server's on the same features.

The rows come sorted by class, among empty partitions. It fails if Spark is half a point behind.
"""

import sys

from cluster import cluster
from perceptd.spark import fit
from public_sets import SETS
from server import BINARY, serve


def main() -> None:
    print("| Set | Algorithm | One server | Spark | Rounds |\n|---|---|--:|--:|--:|")
    worst = 0.0
    with cluster(BINARY) as spark, serve() as server:
        for name in ("adult", "banking77"):
            data = SETS[name]()
            frame = spark.createDataFrame(data.train).repartitionByRange(8, "label")
            frame = frame.sortWithinPartitions("label").union(frame.where("rand() < 0")).cache()
            x, test_x = (part.drop(columns="label") for part in (data.train, data.test))
            for algorithm in ("perceptron", "sgd"):
                alone = []
                # Run to its end, the perceptron overfits, so one server gets its best of three.
                for epochs in (5, 20, None):
                    server.train(name, x, data.train.label, algorithm=algorithm, max_epochs=epochs)
                    alone.append(server.evaluate(name, test_x, data.test.label).accuracy)
                mixed = fit(frame, model=name, server=server, algorithm=algorithm, partitions=8)
                accuracy = server.evaluate(name, test_x, data.test.label).accuracy
                figures = f"{max(alone):.2%} | {accuracy:.2%} | {len(mixed.losses)}"
                print(f"| {name} | `{algorithm}` | {figures} |", flush=True)
                worst = max(worst, max(alone) - accuracy)
    sys.exit(worst > 0.005)


if __name__ == "__main__":
    main()
