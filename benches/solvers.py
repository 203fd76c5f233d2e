"""logistic and svm with l2 = 1, against the quickest solver that gets within 0.1% of our objective.

Each peer gets the loosest tolerance that does so, and its rows already in its own form.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np
from liblinear import liblinearutil
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from comparison import Comparison, seconds
from datasets import DATASETS
from match_objectives import TOLERANCE, Array, objective
from server import Matrix, serve

ROWS = 200_000
# LIBLINEAR's numbers for its primal and dual solvers.
SOLVERS = {"logistic": (0, 7), "svm": (2, 1)}

Solver = Callable[[float], Array]


def peers(algorithm: str, x: Matrix, target: Array) -> Iterator[tuple[str, Solver]]:
    def lbfgs(tolerance: float) -> Array:
        fitted = LogisticRegression(tol=tolerance / 100, max_iter=1000).fit(x, target)
        return np.append(fitted.coef_, fitted.intercept_)

    def liblinear(solver: int, tolerance: float) -> Array:
        model = liblinearutil.train(problem, f"-s {solver} -B 1 -e {tolerance} -q")
        plane: Array = np.ctypeslib.as_array(model.w, (x.shape[1] + 1,)) * model.get_labels()[0]
        return plane

    if algorithm == "logistic":
        yield "scikit-learn", lbfgs
    problem = liblinearutil.problem(target, sparse.csr_matrix(x, dtype=np.float64), bias=1)
    # Its dual solvers are meant for sparse rows.
    for solver in SOLVERS[algorithm][: 1 + sparse.issparse(x)]:
        yield f"LIBLINEAR -s {solver}", partial(liblinear, solver)


def quickest(algorithm: str, x: Matrix, target: Array, goal: float) -> tuple[float, str, float]:
    best = (np.inf, "none", np.inf)
    for name, solve in peers(algorithm, x, target):
        for tolerance in (3, 1, 0.3, 0.1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5):
            planes: list[Array] = []
            took = seconds(lambda: planes.append(solve(tolerance)))  # noqa: B023
            reached = objective(algorithm, 1, x, target, planes[0])
            if reached <= goal:
                best = min(best, (took, name, reached))
            if reached <= goal or took > best[0]:
                break
    return best


def solvers() -> Iterator[Comparison]:
    warnings.simplefilter("ignore")
    for name in ("dense", "sparse"):
        data = DATASETS[name]()
        x, target = data.x[:ROWS], 2.0 * data.y[:ROWS] - 1
        with serve() as server:
            server.upload("bench", x, target)
            for algorithm in SOLVERS:
                train = partial(
                    server.train, "bench", algorithm=algorithm, features="raw", tolerance=TOLERANCE
                )
                ours = median([seconds(train) for _ in range(4)][1:])
                reached = objective(algorithm, 1, x, target, server.weights("bench", x.shape[1])[0])
                theirs, peer, their_best = quickest(algorithm, x, target, reached * (1 + TOLERANCE))
                yield Comparison(
                    f"`{algorithm}`, {name}",
                    peer,
                    theirs,
                    ours,
                    f"{their_best:,.0f}",
                    f"{reached:,.0f}",
                )
