"""What calls raise."""

import re


class PerceptdError(Exception):
    """A call failed. `code` is the name of its gRPC status, such as "NOT_FOUND"."""

    def __init__(self, message: str, code: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.code = code

    def after_rows(self, earlier: int) -> "PerceptdError":
        """The same error, for a chunk that came after some rows."""
        message = re.sub(r"^row (\d+)", lambda row: f"row {int(row[1]) + earlier}", str(self))
        return type(self)(message, self.code)


class InvalidInput(PerceptdError, ValueError):
    """The rows or the settings were refused. Rows are counted from 1."""


class JobFailed(PerceptdError):
    """A job ended without a version. `code` is its stop reason, such as "DIVERGED"."""
