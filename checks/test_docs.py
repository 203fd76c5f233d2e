"""Runs the commands and programs that the docs show."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import reference
from conftest import BINARY, ROOT


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert found
    return found


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_each_command_prints_what_follows_it(page, tmp_path, real_data):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(real_data / "sms-spam/SMSSpamCollection", tmp_path)
    for name in ("adult.data", "adult.test"):
        (tmp_path / name).write_bytes(
            gzip.decompress((real_data / f"adult/{name}.gz").read_bytes())
        )
    environment = {**os.environ, "PATH": f"{Path(BINARY).parent}:{os.environ['PATH']}"}

    for step in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        command, *expected = step.replace("\\\n", "").splitlines()
        command = command.replace("cargo run --release --", "perceptd")
        ran = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

        printed = (ran.stderr + ran.stdout).splitlines()
        assert [line for line in expected if line not in [*printed, "…"]] == [], "\n".join(printed)
        assert (ran.returncode != 0) == any(line.startswith("error:") for line in expected), printed


def test_the_python_examples_run(server):
    program = "".join(blocks("docs/python.md", "python") + blocks("docs/inference.md", "python"))
    program = program.replace("localhost:50051", server.address)

    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_the_rust_example_runs_twice(server):
    example = Path(BINARY).parent / "examples/client"
    for _ in range(2):
        printed = subprocess.check_output(example, env={"PERCEPTD_SERVER": server.address})
        assert printed == b"spam: A free prize\nham: About the meeting\n"


def test_bash_completes_a_command(server):
    script = server.run("completions", "bash").stdout.decode()
    ask = (
        'COMP_WORDS=(perceptd repo); COMP_CWORD=1; _perceptd perceptd repo; echo "${COMPREPLY[@]}"'
    )

    assert subprocess.check_output(["bash"], input=f"{script}\n{ask}", text=True) == "report\n"


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.render(), "run python checks/reference.py"
