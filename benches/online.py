"""Measures Learn on public data: from nothing, on top of `auto`, and after a swap of labels."""

import re
from collections.abc import Iterator
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd
from river import compose, feature_extraction, linear_model, preprocessing
from vowpalwabbit import Workspace

from public_sets import SETS
from server import Json, Server, columns, serve

NAMES = ("adult", "sms-spam", "banking77")
SEEDS = range(5)


def message(table: pd.DataFrame) -> Json:
    return columns(table.drop(columns="label"), table.label)


def learn(server: Server, model: str, table: pd.DataFrame, step: int = 2000) -> list[Any]:
    parts = (table[start : start + step] for start in range(0, len(table), step))
    return [server.call("Learn", model=model, columns=message(part)) for part in parts]


def rows(table: pd.DataFrame) -> Iterator[tuple[Json, str]]:
    return zip(table.drop(columns="label").to_dict("records"), table.label, strict=True)


def with_river(table: pd.DataFrame) -> float:
    """Scaled numbers, one-hot categories or TF-IDF, into logistic or softmax regression."""
    features: Any = feature_extraction.TFIDF(on="text")
    if "text" not in table:
        scaled = compose.SelectType(int, float) | preprocessing.StandardScaler()
        features = scaled + (compose.SelectType(str) | preprocessing.OneHotEncoder())
    labels = sorted(set(table.label))
    binary = len(labels) == 2
    model = (
        features | (linear_model.LogisticRegression if binary else linear_model.SoftmaxRegression)()
    )
    right = 0
    for x, label in rows(table):
        truth = label == labels[1] if binary else label
        right += model.predict_one(x) == truth
        model.learn_one(x, truth)
    return right / len(table)


def with_vowpal_wabbit(table: pd.DataFrame) -> float:
    """Its defaults, with lower-cased words, and one against all for many classes."""
    labels = sorted(set(table.label))
    binary = len(labels) == 2
    model = Workspace("--quiet " + ("--binary" if binary else f"--oaa {len(labels)}"))
    right = 0
    for x, label in rows(table):
        truth = 2 * labels.index(label) - 1 if binary else labels.index(label) + 1
        cells = [
            f"{name}{'=' if isinstance(value, str) else ':'}{value}" for name, value in x.items()
        ]
        line = " ".join(re.findall(r"\w+", x["text"].lower()) if "text" in x else cells)
        right += model.predict(f"| {line}") == truth
        model.learn(f"{truth} | {line}")
    return right / len(table)


def from_nothing(server: Server, name: str, table: pd.DataFrame) -> float:
    server.call("CreateModel", name=name)
    return float(learn(server, name, table)[-1].overall.accuracy)


def change_on_top(server: Server, name: str, seed: int) -> float:
    """The change in test accuracy from teaching an `auto` version a held-back tenth."""
    data, model = SETS[name](), f"{name} {seed}"
    table = data.train.sample(frac=1, random_state=seed)
    stored, test = table[len(table) // 10 :], data.test
    server.train(model, stored.drop(columns="label"), stored.label)

    def accuracy() -> float:
        return float(server.evaluate(model, test.drop(columns="label"), test.label).accuracy)

    before = accuracy()
    learn(server, model, table[: len(table) // 10])
    return accuracy() - before


def rows_to_recover(server: Server, model: str) -> int | None:
    """How long after the labels swap the last 1,000 rows are more than 90% right again."""
    table = SETS["sms-spam"]().train
    stream = pd.concat([table.sample(frac=1, random_state=seed) for seed in range(30)])
    learn(server, model, stream[:100_000])
    later = stream[100_000:120_000]
    replies = learn(
        server, model, later.assign(label=np.where(later.label == "ham", "spam", "ham")), 100
    )
    recovered = (100 * at for at, reply in enumerate(replies, 1) if reply.recent.accuracy > 0.9)
    return next((count for count in recovered if count >= 1000), None)


def main() -> None:
    print("| Set | Vowpal Wabbit | River | perceptd | Change on top of `auto`: mean, worst |")
    print("|---|---|---|---|---|")
    with serve() as server:
        for name in NAMES:
            table = SETS[name]().train.sample(frac=1, random_state=0)
            peers = [f"{peer(table):.2%}" for peer in (with_vowpal_wabbit, with_river)]
            changes = [100 * change_on_top(server, name, seed) for seed in SEEDS]
            change = f"{mean(changes):+.2f}, {min(changes):+.2f}"
            cells = [name, *peers, f"{from_nothing(server, name, table):.2%}", change]
            print(f"| {' | '.join(cells)} |", flush=True)
        server.call("CreateModel", name="swap")
        print("Rows to recover from a swap, from nothing:", rows_to_recover(server, "swap"))
        print("And on top of `auto`:", rows_to_recover(server, "sms-spam 0"))


if __name__ == "__main__":
    main()
