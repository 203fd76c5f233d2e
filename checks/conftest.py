"""A spawned server, and its command."""

import os
import subprocess
from pathlib import Path

import pytest

import perceptd

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("PERCEPTD_BINARY", str(ROOT / "target/debug/perceptd"))


class Server:
    def __init__(self, folder, **environment):
        self.folder, self.address = folder, "127.0.0.1:0"
        self.environment = {**os.environ, "PERCEPTD_LOG": "perceptd=warn", **environment}
        self.start()

    def start(self):
        """On the same port, if it has run before."""
        command = [BINARY, "serve", "--listen", self.address]
        self.process = subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().split()[-1]

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def run(self, *arguments):
        return subprocess.run([BINARY, *map(str, arguments)], cwd=self.folder, capture_output=True)


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path)
    yield server
    server.kill()


@pytest.fixture
def client(server):
    with perceptd.Client(server.address) as client:
        yield client


@pytest.fixture
def real_data():
    return Path(os.environ["PERCEPTD_REAL_DATA"])
