"""perceptd.Classifier and perceptd.Regressor."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from perceptd import Classifier, Regressor

# A weight is not quite a repeat: features are scaled without it, and solvers stop at a tolerance.
DEPARTURES = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


def names(client):
    return [model.name for model in client.call("ListModels").models]


def test_cross_validation_in_other_processes_leaves_no_model_behind(server, client):
    x, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), Classifier(server.address))

    assert cross_val_score(pipeline, x, y, n_jobs=2).mean() > 0.93
    assert cross_val_score(pipeline, x, y, scoring="roc_auc_ovr").mean() > 0.98
    assert names(client) == []


def test_a_search_finds_what_scikit_learn_s_ridge_does(server):
    x, y = load_diabetes(return_X_y=True, as_frame=True)
    ours = Regressor(server.address, algorithm="ridge", features="raw", spec={"tolerance": 1e-8})

    search = GridSearchCV(ours, {"l2": [0.03, 30]}).fit(x, y)

    assert search.best_params_ == {"l2": 0.03}
    assert np.allclose(search.predict(x), Ridge(0.03).fit(x, y).predict(x), atol=0.5)


@pytest.mark.parametrize("steps", [[], [TfidfVectorizer()]])
def test_labels_keep_their_type_and_order(server, steps):
    texts, y = ["free prize now", "see you at lunch"] * 10, ["10", "9"] * 10
    fitted = make_pipeline(*steps, Classifier(server.address, algorithm="logistic")).fit(texts, y)

    assert list(fitted.classes_) == ["10", "9"]
    assert list(fitted.predict(texts[:2])) == y[:2]
    assert list(fitted.predict_proba(texts[:2]).argmax(axis=1)) == [0, 1]
    assert list(fitted.decision_function(texts[:2]) > 0) == [False, True]


def test_a_pickle_outlives_its_model_and_can_be_published(server, client):
    x, y = load_iris(return_X_y=True, as_frame=True)
    fitted = Classifier(server.address, algorithm="svm").fit(x, y)
    expected, saved = fitted.predict(x), pickle.dumps(fitted)
    del fitted
    assert names(client) == []

    assert (pickle.loads(saved).predict(x) == expected).all()
    assert pickle.loads(saved).publish("iris") == 1
    assert (client.predict("iris", x).labels.astype(int) == expected).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "algorithm"), [(Classifier, "logistic"), (Regressor, "ridge")])
def test_scikit_learn_s_own_checks(server, kind, algorithm):
    results = check_estimator(kind(server.address, algorithm=algorithm), on_fail=None)

    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 40
    assert {name: error for name, error in failed.items() if name not in DEPARTURES} == {}
