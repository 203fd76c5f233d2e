"""Compiles the protos to descriptors, which unlike generated code suit any protobuf runtime."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Descriptors(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if (root / "PKG-INFO").exists():
            return  # A source archive has them already.
        protos = root.parent.parent / "proto"
        output = f"--descriptor_set_out={root / 'src/perceptd/descriptors.bin'}"
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}", "--include_imports"]
        subprocess.run([*protoc, output, *sorted(protos.glob("perceptd/v1/*.proto"))], check=True)
