"""Compares `perceptd train` with no settings against tuned scikit-learn pipelines.

Both pipelines choose a linear SVM's or ridge's penalty by a three-fold search on two cores. "Tuned"
has standardised numbers, one-hot categories, and TF-IDF of word and character n-grams. "Binned"
adds up to 16 piecewise-linear bins for each number. The better on the test rows is shown.
Arguments, if there are any, name the sets to run.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from public_sets import SETS, Tables
from server import BINARY


def binner(column: pd.Series) -> Any:
    """One feature for each gap between quantiles, rising from 0 to 1 across it."""
    eighths = np.arange(9) / 8
    edges = np.union1d(column.quantile(eighths), column.drop_duplicates().quantile(eighths))
    return FunctionTransformer(
        lambda part: ((part.to_numpy() - edges[:-1]) / (edges[1:] - edges[:-1])).clip(0, 1)
    )


def pipeline(x: pd.DataFrame, regression: bool, binned: bool) -> Any:
    if "text" in x:
        is_spaced = x.text.str.contains(" ").mean() > 0.5
        grains = (("word", (1, 2)), ("char_wb", (2, 5) if is_spaced else (1, 3)))
        parts: list[Any] = [
            (TfidfVectorizer(analyzer=unit, ngram_range=sizes, sublinear_tf=True), "text")
            for unit, sizes in grains
        ]
    else:
        numbers = x.select_dtypes("number").columns
        categories = OneHotEncoder(handle_unknown="ignore")
        parts = [(StandardScaler(), numbers), (categories, x.columns.difference(numbers))]
        parts += [(binner(x[name]), [name]) for name in numbers if binned]
    learner, grid = (
        (Ridge(), {"alpha": np.logspace(-1, 3, 5)})
        if regression
        else (LinearSVC(random_state=0), {"C": np.logspace(-3, 1, 5)})
    )
    search = GridSearchCV(learner, grid, cv=KFold(3, shuffle=True, random_state=0), n_jobs=2)
    return make_pipeline(make_column_transformer(*parts, sparse_threshold=int("text" in x)), search)


def theirs(data: Tables, binned: bool) -> tuple[float, float, float]:
    """The test figure, its standard error, and the seconds that fitting took."""
    x, start = data.train.drop(columns="label"), time.perf_counter()
    model = pipeline(x, data.regression, binned).fit(x, data.train.label)
    seconds = time.perf_counter() - start
    answers, truth = model.predict(data.test), data.test.label
    per_row = (answers - truth) ** 2 if data.regression else 100.0 * (answers == truth)
    mean, error = per_row.mean(), per_row.sem()
    return (
        (mean**0.5, error / (2 * mean**0.5), seconds) if data.regression else (mean, error, seconds)
    )


def ours(data: Tables) -> tuple[float, float]:
    """The test figure, and the seconds that the whole command took."""
    with tempfile.TemporaryDirectory() as scratch:
        train, test = data.files or (Path(scratch, "train.csv"), Path(scratch, "test.csv"))
        if not data.files:
            data.train.to_csv(train, index=False)
            data.test.to_csv(test, index=False)

        def run(*arguments: str | Path) -> Any:
            command = [BINARY, *arguments, "--json", "--data-dir", Path(scratch, "data")]
            return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)

        start = time.perf_counter()
        run("train", "m", train, "--task", "regression" if data.regression else "classification")
        seconds = time.perf_counter() - start
        metrics = run("evaluate", "m", test)
    return metrics["rmse"] if data.regression else 100 * metrics["accuracy"], seconds


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    print("| Set | scikit-learn | perceptd | Lead, in standard errors | Their time | Ours |")
    print("|---|---|---|---|---|---|")
    for name in names or SETS:
        data = SETS[name]()
        sign = -1 if data.regression else 1
        kinds = ["tuned"] if "text" in data.train else ["tuned", "binned"]
        results = {kind: theirs(data, kind == "binned") for kind in kinds}
        kind, (base, error, base_seconds) = max(results.items(), key=lambda item: sign * item[1][0])
        figure, seconds = ours(data)
        show = "RMSE {:.4g}".format if data.regression else "{:.2f}%".format
        lead = round(sign * (figure - base) / error, 1) + 0.0 if error else figure - base
        print(
            f"| {name} | {show(base)} ({kind}) | {show(figure)} | {lead:+.1f} "
            f"| {base_seconds:.2f} s | {seconds:.2f} s, {base_seconds / seconds:.1f}× |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
