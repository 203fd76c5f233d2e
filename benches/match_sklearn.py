"""Trains perceptd and scikit-learn with the same steps, and fails unless their weights agree."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.preprocessing import StandardScaler

from server import Server, serve

EPOCHS = 10
TOLERANCE = 1e-4
IN_ORDER = {"max_iter": EPOCHS, "tol": None, "shuffle": False, "penalty": None}

Array = NDArray[Any]
# A name, perceptd's spec, and scikit-learn's weights with the bias last.
Case = tuple[str, dict[str, Any], Array]


def cases(x: Array, y: Array) -> Iterator[Case]:
    classes = np.unique(y)
    positives = classes[1:] if len(classes) == 2 else classes
    # The two break ties differently, so both start from weights that make ties unlikely.
    start = np.random.default_rng(0).normal(0, 0.1, (len(positives), x.shape[1] + 1))
    planes = [{"weights": plane[:-1], "bias": plane[-1]} for plane in start]

    peer = SGDClassifier(loss="perceptron", learning_rate="constant", eta0=1, **IN_ORDER)
    peer.fit(x, y, coef_init=start[:, :-1].copy(), intercept_init=start[:, -1].copy())
    spec = {"algorithm": "ALGORITHM_PERCEPTRON", "initial_planes": planes, "average": False}
    yield "perceptron", spec, np.c_[peer.coef_, peer.intercept_]

    for variant, loss in (("pa1", "LOSS_HINGE"), ("pa2", "LOSS_SQUARED_HINGE")):
        peer = SGDClassifier(loss="hinge", learning_rate=variant, eta0=0.01, **IN_ORDER).fit(x, y)
        spec = {"algorithm": "ALGORITHM_PASSIVE_AGGRESSIVE", "loss": loss, "aggressiveness": 0.01}
        yield variant, {**spec, "average": False}, np.c_[peer.coef_, peer.intercept_]

    for name, average in (("per-row ADALINE", False), ("averaged per-row ADALINE", True)):
        fits = [
            SGDRegressor(learning_rate="constant", eta0=3e-4, average=average, **IN_ORDER).fit(
                x, np.where(y == positive, 1.0, -1.0)
            )
            for positive in positives
        ]
        spec = {"algorithm": "ALGORITHM_ADALINE", "batch_size": 1, "learning_rate": 3e-4}
        weights = np.array([[*fit.coef_, *fit.intercept_] for fit in fits])
        yield name, {**spec, "average": average}, weights


def differences(server: Server, model: str, x: Array, y: Array) -> Iterator[tuple[str, float]]:
    """Each side standardises for itself. Differences are relative to the largest weight."""
    server.upload(model, x, y)
    for name, spec, theirs in cases(StandardScaler().fit_transform(x), y):
        server.train(model, features="FEATURES_STANDARD", max_epochs=EPOCHS, shuffle=False, **spec)
        yield name, np.abs(server.weights(model) - theirs).max() / np.abs(theirs).max()


def main() -> None:
    worst = 0.0
    with serve() as server:
        for model, load in (("breast-cancer", load_breast_cancer), ("digits", load_digits)):
            for name, difference in differences(server, model, *load(return_X_y=True)):
                print(f"{model}, {name}: weights differ by {difference:.1e}")
                worst = max(worst, difference)
    if not worst <= TOLERANCE:
        sys.exit(f"a difference is over {TOLERANCE}")


if __name__ == "__main__":
    main()
