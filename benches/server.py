"""A perceptd process on a free port, called through stubs generated from proto/."""

import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor_pool import Default as default_pool
from numpy.typing import NDArray
from scipy import sparse

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("PERCEPTD_BINARY", str(ROOT / "target/release/perceptd"))
SERVICES = {
    "model": "ModelService",
    "training": "TrainingService",
    "prediction": "PredictionService",
}
CHUNK_BYTES = 2 << 20

Json = dict[str, Any]
# A NumPy array or a SciPy CSR matrix.
Matrix = Any


def load_methods() -> dict[str, Any]:
    """Each call's descriptor, by name."""
    with tempfile.TemporaryDirectory() as out:
        protos = [str(path) for path in (ROOT / "proto").rglob("*.proto")]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
        subprocess.run([*protoc, f"--python_out={out}", *protos], check=True)
        sys.path.insert(0, out)
        for name in SERVICES:
            importlib.import_module(f"perceptd.v1.{name}_service_pb2")
        sys.path.remove(out)
    services = [default_pool().FindServiceByName(f"perceptd.v1.{s}") for s in SERVICES.values()]
    return {method.name: method for service in services for method in service.methods}


METHODS = load_methods()


def numbers(values: NDArray[Any]) -> Json:
    if values.dtype == np.float32:
        return {"f32": values.tobytes()}
    return {"f64": values.astype(np.float64).tobytes()}


def chunks(x: Matrix, y: NDArray[Any], regression: bool = False) -> Iterator[Json]:
    """The rows as Columns messages."""
    size = x.data.nbytes * 2 if sparse.issparse(x) else x.nbytes
    step = max(1, CHUNK_BYTES * x.shape[0] // size)
    labels, codes = np.unique(y, return_inverse=True)
    for start in range(0, x.shape[0], step):
        rows = slice(start, start + step)
        part = x[rows]
        column: Json = {"name": "sparse" if sparse.issparse(x) else "values"}
        if sparse.issparse(x):
            column["sparse"] = {
                "offsets": part.indptr.astype("<u4").tobytes(),
                "indices_u32": part.indices.astype("<u4").tobytes(),
                "values": numbers(part.data),
            }
        else:
            column["vectors"] = {"width": x.shape[1], "numbers": numbers(part)}
        columns: Json = {"row_count": part.shape[0], "columns": [column]}
        if regression:
            columns["targets"] = numbers(y[rows])
        else:
            names = [str(label) for label in labels]
            columns["labels"] = {"values": names, "codes": codes[rows].astype("<u4").tobytes()}
        yield columns


class Server:
    def __init__(self, channel: grpc.Channel, pid: int) -> None:
        self.channel = channel
        self.pid = pid

    def call(self, rpc: str, stream: Iterator[Json] | None = None, /, **fields: Any) -> Any:
        """Makes a call with these fields, or with a stream of messages."""
        method = METHODS[rpc]
        request = message_factory.GetMessageClass(method.input_type)
        reply = message_factory.GetMessageClass(method.output_type)
        arity = [
            "stream" if s else "unary" for s in (method.client_streaming, method.server_streaming)
        ]
        path = f"/{method.containing_service.full_name}/{rpc}"
        stub = getattr(self.channel, "_".join(arity))(
            path, request.SerializeToString, reply.FromString
        )
        return stub(request(**fields) if stream is None else (request(**m) for m in stream))

    def create(self, model: str, x: Matrix, y: NDArray[Any], regression: bool = False) -> None:
        def messages() -> Iterator[Json]:
            yield from ({"model": model, "columns": c} for c in chunks(x, y, regression))
            yield {"commit": True}

        self.call("CreateModel", name=model)
        self.call("AddSamples", messages())

    def train(self, model: str, **spec: Any) -> Any:
        """Runs a job to its final event, and returns it."""
        job = self.call("StartJob", model=model, spec=spec).job
        *_, last = self.call("WatchJob", id=job.id)
        if not last.job.HasField("version"):
            raise RuntimeError(json_format.MessageToJson(last.job))
        return last.job

    def accuracy(self, model: str, x: Matrix, y: NDArray[Any]) -> float:
        messages = ({"model": model, "columns": columns} for columns in chunks(x, y))
        return float(self.call("Evaluate", messages).metrics.accuracy)

    def weights(self, model: str) -> NDArray[np.float64]:
        """A row for each plane: its encoded weights, and then its bias."""
        planes = self.call("GetWeights", model=model).planes
        return np.array([[*plane.weights, plane.bias] for plane in planes])


@contextmanager
def serve(data_dir: str | None = None) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as scratch:
        command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--data-dir", data_dir or scratch]
        env = {**os.environ, "PERCEPTD_LOG": "perceptd=warn"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
            try:
                assert process.stdout is not None
                address = process.stdout.readline().split()[-1]
                with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
                    yield Server(channel, process.pid)
            finally:
                process.terminate()
