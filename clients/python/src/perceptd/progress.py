"""A progress bar that costs nothing until work has lasted a second."""

import sys
import time
from typing import Any

from .connection import Message


class Progress:
    def __init__(self, is_wanted: bool | None, work: str, rows: int | None = None) -> None:
        self._is_wanted, self._work, self._rows = is_wanted, work, rows
        self._began = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show_rows(self, done: int) -> None:
        if self._is_shown():
            self._bar.update(done - self._bar.n)

    def show_event(self, event: Message) -> None:
        if not self._is_shown():
            return
        if event.HasField("epoch"):
            self._bar.set_postfix_str(
                f"epoch {event.epoch.number}, loss {event.epoch.loss:.5g}", False
            )
        elif event.HasField("trial"):
            self._bar.set_postfix_str(f"tried {event.trial.description}", False)
        self._bar.update()

    def _is_shown(self) -> bool:
        if self._bar is None and time.monotonic() - self._began > 1:
            if self._is_wanted is None:
                self._is_wanted = "ipykernel" in sys.modules or sys.stderr.isatty()
            if self._is_wanted:
                from tqdm.auto import tqdm

                layout = None if self._rows else "{desc}: {elapsed}{postfix}"
                options = {"unit": " rows", "unit_scale": True, "leave": False}
                self._bar = tqdm(desc=self._work, total=self._rows, bar_format=layout, **options)
        return self._bar is not None
