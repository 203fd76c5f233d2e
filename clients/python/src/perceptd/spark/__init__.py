"""Training on a Spark DataFrame, by iterative parameter mixing (McDonald, Hall and Mann, 2010)."""

from .training import Fit, NotServed, fit

__all__ = ["Fit", "NotServed", "fit"]
