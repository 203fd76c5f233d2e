"""Times five shuffled perceptron epochs in perceptd and in scikit-learn.

perceptd's time runs from StartJob to the final event, so it includes saving the weights. A first
job is the first in a new process, and must also read, check and encode the stored samples.
scikit-learn's time is `fit` alone, on float32 with n_jobs=2. Each figure is a median.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from sklearn.linear_model import Perceptron

from datasets import DATASETS, Split
from server import Server, serve

EPOCHS = 5
ROUNDS = 5


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def train(server: Server) -> None:
    job = server.train("bench", algorithm="perceptron", features="raw", max_epochs=EPOCHS)
    if job.epochs != EPOCHS:
        raise RuntimeError("the job stopped early, so the times cannot be compared")


def compare(name: str, data: Split) -> str:
    peer = Perceptron(max_iter=EPOCHS, tol=None, n_jobs=2, random_state=0)
    theirs, firsts, repeats = [], [], []
    with tempfile.TemporaryDirectory() as data_dir:
        with serve(data_dir) as server:
            server.upload("bench", data.x, data.y)
        for _ in range(ROUNDS):
            theirs.append(seconds(partial(peer.fit, data.x, data.y)))
            with serve(data_dir) as server:
                firsts.append(seconds(partial(train, server)))
                repeats.append(seconds(partial(train, server)))
                accuracy = server.evaluate("bench", data.test_x, data.test_y).accuracy
    base, first, repeat = median(theirs), median(firsts), median(repeats)
    return (
        f"| {name} | {base:.2f} s | {first:.3f} s, {base / first:.1f}× "
        f"| {repeat:.3f} s, {base / repeat:.1f}× "
        f"| {peer.score(data.test_x, data.test_y):.2%} | {accuracy:.2%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=", ".join(DATASETS))
    arguments = parser.parse_args()
    print("| Data | scikit-learn | First job | Repeat | Their accuracy | Ours |")
    print("|---|---|---|---|---|---|")
    for name in arguments.sets or DATASETS:
        print(compare(name, DATASETS[name]()), flush=True)


if __name__ == "__main__":
    main()
