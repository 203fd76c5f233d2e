"""A Spark cluster of two executor processes on this machine."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession


@contextmanager
def cluster(binary: str, megabytes: int = 1024, **settings: str) -> Iterator[SparkSession]:
    """Each executor has one core and this much memory. A setting's dots are written as _."""
    os.environ.update(
        PATH=f"{Path(binary).parent}{os.pathsep}{os.environ['PATH']}",
        PYSPARK_PYTHON=sys.executable,
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_SCALA_VERSION="2.13",
    )
    builder = SparkSession.builder.master(f"local-cluster[2,1,{megabytes}]")
    quiet = {"ui_enabled": "false", "ui_showConsoleProgress": "false", "log_level": "ERROR"}
    for name, value in {"executor_memory": f"{megabytes}m", **quiet, **settings}.items():
        builder = builder.config(f"spark.{name.replace('_', '.')}", value)
    with builder.getOrCreate() as spark:
        yield spark
