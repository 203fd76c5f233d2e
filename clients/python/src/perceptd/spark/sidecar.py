"""A perceptd beside each executor, and beside the driver, for as long as one run lasts."""

import fcntl
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..client import Client
from ..errors import PerceptdError

# How long the end of a run waits for servers to delete their files.
CLOSING_SECONDS = 30


@dataclass(frozen=True)
class Sidecars:
    """Each server's standard input is a connection to the driver, and it ends when that does."""

    run: str
    token: str
    driver: tuple[str, int]
    threads: int

    def folder(self) -> Path:
        # Spark gives each executor its own.
        local = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0]
        return (
            Path(local if os.path.isdir(local) else tempfile.gettempdir()) / f"perceptd-{self.run}"
        )

    def connect(self, threads: int | None = None) -> Client:
        """To this executor's server, which is started if need be."""
        folder = self.folder()
        with locked(folder.parent):
            if not is_running(folder):
                self._start(folder, threads or self.threads)
        address = (folder / "address").read_text()
        # Spark runs the task again sooner than a server could come back.
        return Client(f"http://{address}", token=self.token, ca_cert="", patience=0, progress=False)

    def _start(self, folder: Path, threads: int) -> None:
        binary = shutil.which("perceptd")
        if not binary:
            raise PerceptdError(f"perceptd is not on the PATH of {socket.gethostname()}")
        shutil.rmtree(folder, ignore_errors=True)
        options = ["--temporary", "--listen", "127.0.0.1:0", "--data-dir", str(folder)]
        options += ["--threads", str(threads), "--jobs", str(os.cpu_count() or 1)]
        settings = {"PERCEPTD_TOKENS": f"{self.token} admin", "PERCEPTD_LOG": "perceptd=warn"}
        with socket.create_connection(self.driver, timeout=30) as lifeline:
            lifeline.settimeout(None)
            lifeline.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            # The shell ends at once, so the server is nobody's child to wait for.
            command = ["sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh", binary, "serve", *options]
            with subprocess.Popen(
                command, stdin=lifeline.fileno(), stdout=subprocess.PIPE, env=os.environ | settings
            ) as shell:
                assert shell.stdout is not None
                greeting = shell.stdout.readline().decode()
        if not greeting:
            raise PerceptdError(f"{binary} did not start; standard error has the cause")
        (folder / "address").write_text(greeting.split()[-1])


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def is_running(folder: Path) -> bool:
    with socket.socket() as probe, suppress(OSError):
        host, port = (folder / "address").read_text().split(":")
        return probe.connect_ex((host, int(port))) == 0
    return False


@contextmanager
def sidecars(bind: str, host: str, threads: int) -> Iterator[Sidecars]:
    """Executors reach the driver as `host`. Nothing is ever sent over their connections."""
    family, *_, address = socket.getaddrinfo(bind.strip("[]"), 0, type=socket.SOCK_STREAM)[0]
    lifelines: list[socket.socket] = []
    is_over = threading.Event()

    def accept() -> None:
        while True:
            try:
                lifelines.append(listener.accept()[0])
            except OSError:
                if is_over.is_set():
                    return

    with socket.create_server(address, family=family, backlog=1024) as listener:
        listener.settimeout(0.05)
        (thread := threading.Thread(target=accept, daemon=True)).start()
        try:
            driver = (host.strip("[]"), listener.getsockname()[1])
            yield Sidecars(secrets.token_hex(8), secrets.token_hex(16), driver, threads)
        finally:
            is_over.set()
            thread.join()
            listener.close()
            hang_up(lifelines)


def hang_up(lifelines: list[socket.socket]) -> None:
    """Returns once each server has gone, which closes its end."""
    deadline = time.monotonic() + CLOSING_SECONDS
    for lifeline in lifelines:
        with suppress(OSError):
            lifeline.shutdown(socket.SHUT_WR)
    for lifeline in lifelines:
        with lifeline, suppress(OSError):
            lifeline.settimeout(max(deadline - time.monotonic(), 0.01))
            lifeline.recv(1)
