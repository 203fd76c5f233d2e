"""Writes docs/reference.md from the protos."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/reference.md"
FILES = ["model_service", "training_service", "prediction_service", "data", "spec", "metrics"]
INTRODUCTION = """# API reference

The package `perceptd.v1`, made from [the protos](../proto/perceptd/v1) by `checks/reference.py`.
In JSON, names are in lowerCamelCase. [The gRPC API](api.md) explains the ideas.
"""
# The numbers that descriptor.proto gives these parts of a file.
MESSAGES, ENUMS, SERVICES, MEMBERS = 4, 5, 6, 2

Comments = dict[tuple[int, ...], str]


def compile_files() -> list[Any]:
    with tempfile.NamedTemporaryFile() as out:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
        names = [f"perceptd/v1/{name}.proto" for name in FILES]
        subprocess.run([*protoc, "--include_source_info", f"-o{out.name}", *names], check=True)
        files = FileDescriptorSet.FromString(out.read()).file
    return sorted(files, key=lambda file: names.index(file.name))


def prose(comment: str) -> str:
    text = " ".join(comment.split())
    return text.replace("|", "\\|").replace("<", "&lt;")


def link(type_name: str, is_stream: bool = False) -> str:
    name = type_name.split(".")[-1]
    linked = f"[{name}](#{name.lower()})" if type_name.startswith(".perceptd") else name
    return f"stream of {linked}" if is_stream else linked


def type_of(field: Any, message: Any) -> str:
    for entry in message.nested_type:
        if field.type_name.endswith(f".{entry.name}"):
            return "map of " + " to ".join(type_of(part, entry) for part in entry.field)
    name = link(field.type_name) or FieldDescriptorProto.Type.Name(field.type)[5:].lower()
    if field.label == FieldDescriptorProto.LABEL_REPEATED:
        return f"list of {name}"
    if field.HasField("oneof_index") and not field.proto3_optional:
        return f"{name}, one of `{message.oneof_decl[field.oneof_index].name}`"
    return f"{name}, optional" if field.proto3_optional else name


def parts(file: Any) -> Iterator[tuple[tuple[int, int], str, list[str], list[list[str]]]]:
    """Each one's path, name, and the headings and rows of its table."""
    for at, service in enumerate(file.service):
        rows = [
            [
                m.name,
                link(m.input_type, m.client_streaming),
                link(m.output_type, m.server_streaming),
            ]
            for m in service.method
        ]
        yield (SERVICES, at), service.name, ["Call", "Takes", "Returns"], rows
    for at, message in enumerate(file.message_type):
        rows = [[field.name, type_of(field, message)] for field in message.field]
        yield (MESSAGES, at), message.name, ["Field", "Type"], rows
    for at, enum in enumerate(file.enum_type):
        yield (ENUMS, at), enum.name, ["Value"], [[value.name] for value in enum.value]


def render() -> str:
    lines = [INTRODUCTION]
    for file in compile_files():
        locations = file.source_code_info.location
        comments: Comments = {tuple(at.path): prose(at.leading_comments) for at in locations}
        lines.append(f"## {Path(file.name).name}\n")
        for path, name, headings, rows in parts(file):
            lines.append(f"### {name}\n\n{comments[path]}\n")
            if rows:
                lines.append(
                    f"| {' | '.join(headings)} | Meaning |\n|{'---|' * (len(headings) + 1)}"
                )
                for at, (member, *cells) in enumerate(rows):
                    lines.append(
                        f"| {' | '.join([f'`{member}`', *cells, comments[*path, MEMBERS, at]])} |"
                    )
                lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render())
