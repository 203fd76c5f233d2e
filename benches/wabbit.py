"""Five adaptive epochs of the log loss on the sparse set, against Vowpal Wabbit's own driver."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from comparison import Comparison, seconds
from datasets import zipf
from epochs import EPOCHS, ROUNDS, train
from server import BINARY, serve

# Plain AdaGrad, as ours is, does less work than its default rule.
LEARNING = (
    f"--loss_function logistic --adaptive -l 0.25 -b 20 --passes {EPOCHS} --holdout_off -f model"
)


def run(folder: Path, *command: str) -> bytes:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout


def wabbit() -> Iterator[Comparison]:
    data = zipf()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, x, y in (("train", data.x, data.y), ("test", data.test_x, data.test_y)):
            with open(folder / f"{name}.svm", "w") as out:
                rows = zip(
                    y.tolist(),
                    x.indices.reshape(len(y), -1),
                    x.data.reshape(len(y), -1),
                    strict=True,
                )
                layout = "%d" + " %d:%.4f" * x.indptr[1] + "\n"
                for label, indices, values in rows:
                    out.write(
                        layout
                        % (2 * label - 1, *np.column_stack([indices, values]).ravel().tolist())
                    )
            with (
                open(folder / f"{name}.svm", "rb") as lines,
                open(folder / f"{name}.vw", "wb") as copy,
            ):
                copy.writelines(line.replace(b" ", b" | ", 1) for line in lines)

        def vw(arguments: str) -> bytes:
            return run(folder, sys.executable, "-m", "vowpalwabbit", "--quiet", *arguments.split())

        def timed(arguments: str) -> float:
            """Without the time that Python takes to start."""
            return median(
                seconds(partial(vw, arguments)) - seconds(partial(vw, "--version"))
                for _ in range(ROUNDS)
            )

        from_text = timed(f"-d train.vw --cache_file cache -k {LEARNING}")
        from_cache = timed(f"--cache_file cache {LEARNING}")
        vw("-d test.vw -t -i model -p scores")
        theirs = f"{np.mean((np.loadtxt(folder / 'scores') > 0) == data.test_y):.2%}"

        with serve() as server:
            server.upload("bench", data.x, data.y)
            times = [
                seconds(partial(train, server, {"algorithm": "sgd"})) for _ in range(1 + ROUNDS)
            ]
            ours = f"{server.evaluate('bench', data.test_x, data.test_y).accuracy:.2%}"
        yield Comparison(
            "Adaptive SGD, sparse",
            "Vowpal Wabbit, from its cache",
            from_cache,
            median(times[1:]),
            theirs,
            ours,
        )

        flags = f"--algorithm sgd --features raw --epochs {EPOCHS}".split()
        times = [
            seconds(partial(run, folder, BINARY, "train", f"m{n}", "train.svm", *flags))
            for n in range(ROUNDS)
        ]
        metrics = json.loads(run(folder, BINARY, "evaluate", "m0", "test.svm", "--json"))
        ours = f"{metrics['accuracy']:.2%}"
        work = f"The same, from {(folder / 'train.svm').stat().st_size / 1e6:.0f} MB of text"
        yield Comparison(work, "Vowpal Wabbit", from_text, median(times), theirs, ours)
