"""Calls by name, with retries."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.rpc import error_details_pb2, status_pb2

from .errors import InvalidInput, PerceptdError

Fields = dict[str, Any]
# Its class is made at run time, from the descriptors.
Message = Any
T = TypeVar("T")

# A pool of our own cannot clash with stubs that the user has generated.
POOL = descriptor_pool.DescriptorPool()
_DESCRIPTORS = files("perceptd").joinpath("descriptors.bin").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_DESCRIPTORS).file:
    POOL.Add(_file)
METHODS = {
    method.name: method
    for service in ("Model", "Training", "Prediction")
    for method in POOL.FindServiceByName(f"perceptd.v1.{service}Service").methods
}
LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\]):\d+")
OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A job may be quiet for long, so only pings can tell that its server has vanished.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 120_000),
    ("grpc.http2.max_pings_without_data", 0),
]


def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"perceptd.v1.{name}"))


def row_at_fault(error: grpc.RpcError) -> int | None:
    """The row that the `BadRequest` detail names, counted from 1."""
    trailers = dict(error.trailing_metadata() or ())
    status = status_pb2.Status.FromString(trailers.get("grpc-status-details-bin", b""))
    bad_request = error_details_pb2.BadRequest()
    for detail in status.details:
        detail.Unpack(bad_request)
    for violation in bad_request.field_violations:
        if path := re.match(r"rows\[(\d+)\]\.", violation.field):
            return int(path[1]) + 1
    return None


class Connection:
    def __init__(
        self, server: str | None, token: str | None, ca_cert: str | Path | None, patience: float
    ) -> None:
        server = server or os.environ.get("PERCEPTD_SERVER") or "localhost:50051"
        token = token or os.environ.get("PERCEPTD_TOKEN")
        ca_cert = os.environ.get("PERCEPTD_CA_CERT") if ca_cert is None else ca_cert
        self._address = server.removeprefix("https://").removeprefix("http://")
        exposes_token = token and server == self._address and not LOOPBACK.fullmatch(server)
        if ca_cert or server.startswith("https://") or exposes_token:
            trusted = grpc.ssl_channel_credentials(Path(ca_cert).read_bytes() if ca_cert else None)
            self._channel = grpc.secure_channel(self._address, trusted, OPTIONS)
        else:
            # A proxy would see tokens and rows in the clear.
            direct = [*OPTIONS, ("grpc.enable_http_proxy", 0)]
            self._channel = grpc.insecure_channel(self._address, direct)
        self._metadata = [("authorization", f"Bearer {token.strip()}")] if token else None
        self._patience = patience
        self._has_connected = False
        self._stubs: dict[str, tuple[Any, Any]] = {}

    def close(self) -> None:
        self._channel.close()

    def call(self, name: str, request: Fields | Iterable[Fields]) -> Message:
        """One message for a unary call, or several for a stream. It returns the one reply."""
        make, stub = self._stub(name)
        failures: list[Exception] = []

        def messages(request: Iterable[Fields]) -> Iterator[Message]:
            # grpc would swallow the exception. Ending early commits nothing.
            try:
                yield from (make(**fields) for fields in request)
            except Exception as failure:
                failures.append(failure)

        try:
            sent = make(**request) if isinstance(request, dict) else messages(request)
            reply = stub(sent, metadata=self._metadata)
        except grpc.RpcError as error:
            raise failures[0] if failures else self._explain(error) from None
        if failures:
            raise failures[0]
        self._has_connected = True
        return reply

    def stream(self, name: str, request: Fields) -> Iterator[Message]:
        """The replies of a call that has many."""
        make, stub = self._stub(name)
        replies = stub(make(**request), metadata=self._metadata)
        try:
            yield from replies
        except grpc.RpcError as error:
            raise self._explain(error) from None
        finally:
            replies.cancel()

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Rides out a restart of the server. The attempt must be safe to repeat."""
        deadline, pause = None, 0.05
        while True:
            began = time.monotonic()
            try:
                return attempt()
            except PerceptdError as error:
                now = time.monotonic()
                # An attempt that lasted has met a new outage.
                if deadline is None or now - began > self._patience:
                    deadline = now + self._patience
                # A server that never answered is more likely a wrong address.
                if error.code != "UNAVAILABLE" or not self._has_connected or now >= deadline:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, 1)

    def _stub(self, name: str) -> tuple[Any, Any]:
        if name not in self._stubs:
            method = METHODS[name]
            request, reply = (
                message_class(m.name) for m in (method.input_type, method.output_type)
            )
            streams = (method.client_streaming, method.server_streaming)
            arity = "_".join("stream" if is_stream else "unary" for is_stream in streams)
            path = f"/{method.containing_service.full_name}/{name}"
            stub = getattr(self._channel, arity)(path, request.SerializeToString, reply.FromString)
            self._stubs[name] = (request, stub)
        return self._stubs[name]

    def _explain(self, error: grpc.RpcError) -> PerceptdError:
        code, message = error.code().name, error.details()
        if code == "UNAVAILABLE":
            return PerceptdError(f"cannot reach perceptd at {self._address}: {message}", code)
        self._has_connected = True
        if code != "INVALID_ARGUMENT":
            return PerceptdError(message, code)
        row = row_at_fault(error)
        return InvalidInput(message.removeprefix(f"row {row}, "), code, row)
