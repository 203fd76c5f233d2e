"""A perceptd process on a free port, and a client for it."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptd import Client
from perceptd.table import Table

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("PERCEPTD_BINARY", str(ROOT / "target/release/perceptd"))

Json = dict[str, Any]
# A NumPy array or a SciPy CSR matrix.
Matrix = Any


def columns(x: Any, y: Any) -> Json:
    """A few labelled rows, as one Columns message."""
    [(_, message)] = Table(x, dict).teach(y, None, "classification").chunks()
    return message


class Server(Client):
    def __init__(self, address: str, pid: int) -> None:
        super().__init__(address, progress=False)
        self.address, self.pid = address, pid

    def weights(self, model: str, width: int | None = None) -> NDArray[np.float64]:
        """A row for each plane: its encoded weights, and then its bias. With a width, the weights
        are placed by their indices."""
        pages = [self.call("GetWeights", model=model)]
        while token := pages[-1].next_page_token:
            pages.append(self.call("GetWeights", model=model, page_token=token))
        weights = np.hstack([[plane.weights[:] for plane in page.planes] for page in pages])
        if width:
            found, weights = weights, np.zeros((len(weights), width))
            weights[:, [f.index + f.position for page in pages for f in page.features]] = found
        return np.column_stack([weights, [plane.bias for plane in pages[0].planes]])

    def cpu_seconds(self) -> float:
        """Of the threads that it has now. Linux only."""
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def mebibytes(self, field: str = "VmHWM") -> int:
        """By default, its peak memory. Linux only."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) >> 10 for line in lines if line.startswith(field))


@contextmanager
def serve(data_dir: str | None = None) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as scratch:
        command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--data-dir", data_dir or scratch]
        env = {**os.environ, "PERCEPTD_LOG": "perceptd=warn"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
            try:
                assert process.stdout is not None
                with Server(process.stdout.readline().split()[-1], process.pid) as server:
                    yield server
            finally:
                process.terminate()
