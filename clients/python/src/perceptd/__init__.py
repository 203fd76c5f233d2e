"""A client for perceptd. All learning happens in the server."""

from typing import TYPE_CHECKING, Any

from .client import Client, Prediction
from .errors import InvalidInput, JobFailed, PerceptdError, UnfamiliarValues

if TYPE_CHECKING:
    from .estimators import Classifier, Regressor

__all__ = [
    "Classifier",
    "Client",
    "InvalidInput",
    "JobFailed",
    "PerceptdError",
    "Prediction",
    "UnfamiliarValues",
    "Regressor",
]


def __getattr__(name: str) -> Any:
    # scikit-learn is optional, and slow to import.
    if name in ("Classifier", "Regressor"):
        from . import estimators

        return getattr(estimators, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
