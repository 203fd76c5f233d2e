"""Solves the same problems in perceptd and scikit-learn, and fails if our objective ends higher.

The objective is the sum of the losses plus l2/2 times the squared weights, without the bias.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import LinearSVC

from server import Json, Matrix, serve

TOLERANCE = 1e-3
PENALTIES = (0.1, 1.0, 100.0)

Array = NDArray[Any]
LOSSES: dict[str, Callable[[Array, Array], Array]] = {
    "logistic": lambda score, target: np.logaddexp(0, -target * score),
    "svm": lambda score, target: np.maximum(0, 1 - target * score) ** 2,
    "ridge": lambda score, target: 0.5 * (target - score) ** 2,
}
PEERS: dict[str, Callable[[float], Any]] = {
    "logistic": lambda l2: LogisticRegression(C=1 / l2, solver="newton-cg", tol=1e-8, max_iter=500),
    # LIBLINEAR penalises the bias, which a large constant feature makes negligible.
    "svm": lambda l2: LinearSVC(C=1 / l2, dual=False, intercept_scaling=30, tol=1e-8),
    "ridge": lambda l2: Ridge(alpha=l2, tol=1e-8),
}


def problems() -> Iterator[tuple[str, Matrix, Array, bool]]:
    """A name, rows, their truths, and whether those are amounts."""
    for name, load in (("breast-cancer", load_breast_cancer), ("digits", load_digits)):
        x, y = load(return_X_y=True)
        yield f"unscaled {name}", x, y, False
        yield name, StandardScaler().fit_transform(x), y, False
    x, y = load_diabetes(return_X_y=True, scaled=False)
    yield "diabetes", x, y, True

    random = np.random.default_rng(0)
    words = normalize(sparse.random(2000, 3000, 0.01, format="csr", rng=random))
    scores = words @ random.standard_normal(3000) + 0.5 * random.standard_normal(2000)
    yield "wide and sparse", words, scores > 0.8, False
    noisy = words @ random.standard_normal((3000, 5)) + 0.5 * random.standard_normal((2000, 5))
    yield "wide and sparse, five classes", words, noisy.argmax(axis=1), False
    yield "wide and sparse amounts", words, 100 + scores, True
    flags = (sparse.random(5000, 100, 0.15, format="csr", rng=random) > 0).astype(np.float64)
    yield (
        "narrow and sparse",
        flags,
        flags @ random.standard_normal(100) > random.random(5000),
        False,
    )


def objective(algorithm: str, l2: float, x: Matrix, target: Array, plane: Array) -> float:
    weights, bias = plane[:-1], plane[-1]
    return float(LOSSES[algorithm](x @ weights + bias, target).sum() + l2 / 2 * weights @ weights)


def excess(algorithm: str, l2: float, x: Matrix, targets: list[Array], planes: Array) -> float:
    """How much higher the objective of our planes is than that of theirs, as a fraction."""
    ours = theirs = 0.0
    for target, plane in zip(targets, planes, strict=True):
        peer = PEERS[algorithm](l2).fit(x, target)
        ours += objective(algorithm, l2, x, target, plane)
        theirs += objective(algorithm, l2, x, target, np.append(peer.coef_, peer.intercept_))
    return ours / theirs - 1


def softmax_excess(l2: float, x: Matrix, y: Array, planes: Array) -> float:
    """The same for a multinomial fit of classes that are numbered from 0."""

    def value(weights: Array, biases: Array) -> float:
        log_probabilities = special.log_softmax(x @ weights.T + biases, axis=1)
        return float(l2 / 2 * (weights**2).sum() - log_probabilities[np.arange(len(y)), y].sum())

    peer = PEERS["logistic"](l2).fit(x, y)
    return value(planes[:, :-1], planes[:, -1]) / value(peer.coef_, peer.intercept_) - 1


def report(name: str, excesses: list[float]) -> float:
    print(f"{name}:", ", ".join(f"{excess:+.4%}" for excess in excesses), flush=True)
    return max(excesses)


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    worst = 0.0
    with serve() as server:
        for name, x, y, regression in problems():
            server.upload(name, x, y, task="regression" if regression else "classification")
            classes = np.unique(y)
            positives = classes[1:] if len(classes) == 2 else classes
            targets = (
                [y] if regression else [np.where(y == label, 1.0, -1.0) for label in positives]
            )
            for algorithm in ["ridge"] if regression else LOSSES:
                spec: Json = {"one_vs_rest": True} if algorithm == "logistic" else {}
                excesses = []
                for l2 in PENALTIES:
                    server.train(name, algorithm=algorithm, features="raw", l2=l2, **spec)
                    excesses.append(excess(algorithm, l2, x, targets, server.weights(name)))
                worst = max(worst, report(f"{name}, {algorithm}", excesses))
            if not regression and len(classes) > 2:
                excesses = []
                for l2 in PENALTIES:
                    server.train(name, algorithm="logistic", features="raw", l2=l2)
                    excesses.append(softmax_excess(l2, x, y, server.weights(name)))
                worst = max(worst, report(f"{name}, softmax", excesses))
    if not worst <= TOLERANCE:
        sys.exit(f"an objective is over {TOLERANCE:.1%} above scikit-learn's")


if __name__ == "__main__":
    main()
