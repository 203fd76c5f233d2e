"""Estimators that follow scikit-learn's conventions."""

import os
import uuid
import weakref
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from .client import Client, Prediction
from .columns import Array, spell
from .errors import PerceptdError
from .frames import as_arrow, is_frame, of_matrix
from .table import Data, Task

Fitted = TypeVar("Fitted", bound="Estimator")


class Scratch:
    """A model that stays on the server for as long as this object lives."""

    def __init__(self, server: str | None, prefix: str) -> None:
        self.client, self.name = Client(server), f"{prefix}{uuid.uuid4()}"
        weakref.finalize(self, self._delete, self.client, self.name, os.getpid())

    @staticmethod
    def _delete(client: Client, name: str, owner: int) -> None:
        # A forked child has a copy of this object, but the model is its parent's.
        if os.getpid() == owner:
            with client, suppress(PerceptdError):
                client.delete(name)


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Each fit makes a model of its own, named `prefix` and a UUID, and `publish` keeps a copy.

    `spec` takes the fields of a `TrainingSpec` that have no parameter here. A token comes from
    PERCEPTD_TOKEN, so that it is in no repr or pickle.
    """

    _task: ClassVar[Task]
    # Until an unpickled estimator is used, its exported file.
    _model: Scratch | bytes
    # Those of the frame that it was fitted on, if it was.
    _columns: list[Any] | None

    def __init__(
        self,
        server: str | None = None,
        *,
        algorithm: str | None = None,
        features: str | None = None,
        l2: float | None = None,
        learning_rate: float | None = None,
        max_epochs: int | None = None,
        seed: int | None = None,
        spec: dict[str, Any] | None = None,
        prefix: str = "sklearn/",
    ) -> None:
        self.server = server
        self.algorithm = algorithm
        self.features = features
        self.l2 = l2
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.seed = seed
        self.spec = spec
        self.prefix = prefix

    def publish(self, model: str) -> int:
        """Serves what it has learned as a new version of a named model, and returns its number."""
        scratch = self._scratch()
        return scratch.client.import_(model, scratch.client.export(scratch.name))

    def _fit(self: Fitted, X: Data, y: Array, weights: Data, **settings: Any) -> Fitted:
        if weights is not None and not np.asarray(weights).any():
            raise ValueError("every sample weight is zero, so there is nothing to learn")
        given = self.get_params()
        settings |= self.spec or {}
        for name in ("algorithm", "features", "l2", "learning_rate", "max_epochs", "seed"):
            settings[name] = settings.get(name) if given[name] is None else given[name]
        scratch, x = Scratch(self.server, self.prefix), self._rows(X, reset=True)
        client, name = scratch.client, scratch.name
        upload = client.upload(name, x, y, weights=weights, task=self._task)
        job = client.train(name, **settings)
        client.call("DeleteUpload", model=name, id=upload)
        self._model, self.n_iter_ = scratch, job.epochs
        return self

    def _rows(self, X: Data, reset: bool) -> Data:
        """In the form that it was fitted on, since the server matches columns by name."""
        if is_frame(X) and not hasattr(X, "iloc"):
            return self._table(as_arrow(X, {}), reset)
        if not is_frame(X) and not hasattr(X, "tocsr"):
            X = np.array(X, object) if isinstance(X, list | tuple) else np.asarray(X)
            if X.dtype.kind not in "OUST":
                X = check_array(X, dtype=None, ensure_all_finite=False)
        if X.ndim == 2:
            validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self._columns, self._is_sparse = list(X) if is_frame(X) else None, hasattr(X, "tocsr")
        elif self._is_sparse:
            from scipy.sparse import csr_array

            return csr_array(X)
        X = X.toarray() if hasattr(X, "tocsr") and not self._is_sparse else X
        if self._columns is None:
            return X.to_numpy() if is_frame(X) else X
        if is_frame(X):
            return X.set_axis(self._columns, axis=1)
        return of_matrix(X, list(map(str, self._columns)))

    def _table(self, table: Any, reset: bool) -> Data:
        """The same for an Arrow table, whose names scikit-learn cannot always read."""
        if reset:
            self._columns, self._is_sparse = table.column_names, False
            self.feature_names_in_ = np.array(table.column_names, object)
            self.n_features_in_ = table.num_columns
        elif self._columns is None:
            return self._rows(np.column_stack(table.columns), reset)
        return table

    def _predict(self, X: Data, all_classes: bool = False) -> Prediction:
        scratch = self._scratch()
        return scratch.client.predict(scratch.name, self._rows(X, False), all_classes=all_classes)

    def _scratch(self) -> Scratch:
        check_is_fitted(self)
        if isinstance(self._model, bytes):
            scratch = Scratch(self.server, self.prefix)
            scratch.client.import_(scratch.name, self._model)
            self._model = scratch
        return self._model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.allow_nan = self.features != "raw"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(scratch := state.get("_model"), Scratch):
            state["_model"] = scratch.client.export(scratch.name)
        return state


def gives_probabilities(classifier: "Classifier") -> bool:
    spec = classifier.spec or {}
    algorithm = classifier.algorithm or spec.get("algorithm") or "auto"
    has_log_loss = algorithm == "logistic" or (algorithm, spec.get("loss", "log")) == ("sgd", "log")
    is_calibrated = "validation_fraction" in spec or "probability_slope" in spec
    return algorithm == "auto" or has_log_loss or is_calibrated


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    _task = "classification"

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> "Classifier":
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        classes = unique_labels(y)
        if len(classes) == 1:
            raise ValueError("y has only one class; add rows of another")
        positive = classes[1] if len(classes) == 2 else None
        self._fit(X, y, sample_weight, positive_label=positive)
        self.classes_ = classes
        return self

    def predict(self, X: Data) -> Array:
        labels, positions = self._predict(X).labels, self._positions()
        return np.asarray(self.classes_[[positions[label] for label in labels]])

    def decision_function(self, X: Data) -> Array:
        scores = self._by_class(X, "class_scores")
        return scores[:, 1] if len(self.classes_) == 2 else scores

    @available_if(gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Data) -> Array:
        return self._by_class(X, "class_probabilities")

    def _positions(self) -> dict[str, int]:
        return {spell(label): position for position, label in enumerate(self.classes_.tolist())}

    def _by_class(self, X: Data, field: str) -> Array:
        prediction = self._predict(X, all_classes=True)
        table: Array = getattr(prediction, field)
        if len(table) < len(prediction.labels):
            raise ValueError('probabilities need 30 held-out rows, or else algorithm="logistic"')
        theirs = {label: position for position, label in enumerate(prediction.classes)}
        return table[:, [theirs[label] for label in self._positions()]]


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    _task = "regression"

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> "Regressor":
        return self._fit(X, column_or_1d(y, warn=True), sample_weight)

    def predict(self, X: Data) -> Array:
        return self._predict(X).values
