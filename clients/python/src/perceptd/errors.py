"""What calls raise."""


class PerceptdError(Exception):
    """A call failed. `code` is the name of its gRPC status, such as "NOT_FOUND".

    `row` is the row at fault, counted from 1, if there is one. `fault` is the message without it.
    """

    def __init__(self, message: str, code: str = "UNKNOWN", row: int | None = None) -> None:
        super().__init__(message if row is None else f"row {row}, {message}")
        self.code = code
        self.row = row
        self.fault = message

    def after_rows(self, earlier: int) -> "PerceptdError":
        """The same error, for a chunk that came after some rows."""
        return type(self)(self.fault, self.code, None if self.row is None else self.row + earlier)


class InvalidInput(PerceptdError, ValueError):
    """The rows or the settings were refused."""


class UnfamiliarValues(UserWarning):
    """Some rows had categories that the model has not seen, or numbers out of its range."""


class JobFailed(PerceptdError):
    """A job ended without a version. `code` is its stop reason, such as "DIVERGED"."""
