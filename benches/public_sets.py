"""Public data sets, read from the folder PERCEPTD_REAL_DATA as training and test tables."""

import csv
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file


@dataclass
class Tables:
    """Each has its truth in the column "label"."""

    train: pd.DataFrame
    test: pd.DataFrame
    regression: bool = False
    # LIBSVM files, which perceptd is given in place of the tables.
    files: tuple[Path, Path] | None = None


def path(name: str) -> Path:
    return Path(os.environ["PERCEPTD_REAL_DATA"]) / name


def read(name: str, label: str | int, **options: Any) -> pd.DataFrame:
    table = pd.read_csv(path(name), keep_default_na=False, **options)
    return table.rename(
        columns=lambda c: "label" if c == label else c if isinstance(c, str) else f"x{c}"
    )


def quartered(table: pd.DataFrame, regression: bool = False) -> Tables:
    """For a set with no published split, every fourth row is a test row."""
    is_test = np.arange(len(table)) % 4 == 3
    return Tables(table[~is_test], table[is_test], regression)


def libsvm(train: str, test: str, width: int) -> Tables:
    def table(name: str) -> pd.DataFrame:
        x, y = load_svmlight_file(str(path(name)), n_features=width)
        return pd.DataFrame(x.toarray()).add_prefix("x").assign(label=y)

    return Tables(table(train), table(test), files=(path(train), path(test)))


def adult() -> Tables:
    train = read("adult/adult.data.gz", 14, header=None, skipinitialspace=True)
    test = read("adult/adult.test.gz", 14, header=None, skipinitialspace=True, skiprows=1)
    return Tables(train, test.assign(label=test.label.str.removesuffix(".")))


def bike() -> Tables:
    # The two kinds of rider add up to the target.
    leaks = ["instant", "dteday", "casual", "registered"]
    return quartered(read("bike-sharing/hour.csv.gz", "cnt").drop(columns=leaks), regression=True)


def noisy_xor() -> Tables:
    """400 rows around the corners of a unit square, with a deviation of 0.2."""
    random = np.random.default_rng(0)
    corners = random.integers(0, 2, (2400, 2))
    table = pd.DataFrame(corners + random.normal(0, 0.2, corners.shape), columns=["a", "b"])
    table["label"] = corners[:, 0] ^ corners[:, 1]
    return Tables(table[:400], table[400:])


def tsv(name: str, **options: Any) -> pd.DataFrame:
    return read(name, "label", sep="\t", quoting=csv.QUOTE_NONE, **options)


SETS: dict[str, Callable[[], Tables]] = {
    "a1a": lambda: libsvm("a1a/a1a", "a1a/a1a.t.gz", 123),
    "adult": adult,
    "agaricus": lambda: libsvm("agaricus/agaricus.txt.train", "agaricus/agaricus.txt.test", 126),
    "banking77": lambda: Tables(
        read("banking77/train.csv", "category"), read("banking77/test.csv", "category")
    ),
    "bike": bike,
    "breast-cancer": lambda: quartered(
        read("breast-cancer/wisc_bc_data.csv", "diagnosis").drop(columns="id")
    ),
    "chabsa": lambda: Tables(tsv("chabsa/train.tsv"), tsv("chabsa/test.tsv")),
    "digits": lambda: quartered(read("digits/digits.csv", 64, header=None)),
    "iris": lambda: quartered(read("iris/iris.data", 4, header=None)),
    "sms-spam": lambda: quartered(tsv("sms-spam/SMSSpamCollection", names=["label", "text"])),
    "wine": lambda: quartered(
        read("wine-quality/winequality-white.csv", "quality", sep=";"), regression=True
    ),
    "noisy-xor": noisy_xor,
}
