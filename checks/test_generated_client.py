"""A client made by grpcio-tools from proto/ alone."""

import subprocess
import sys

from conftest import ROOT

FLOW = """
import sys, grpc
from perceptd.v1 import model_service_pb2 as m, model_service_pb2_grpc as mg
from perceptd.v1 import prediction_service_pb2 as p, prediction_service_pb2_grpc as pg
from perceptd.v1 import training_service_pb2 as t, training_service_pb2_grpc as tg

channel = grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)])
models, training = mg.ModelServiceStub(channel), tg.TrainingServiceStub(channel)
prediction = pg.PredictionServiceStub(channel)
rows = [{"values": [a, b], "label": str(a ^ b)} for a in (0, 1) for b in (0, 1)]

models.CreateModel(m.CreateModelRequest(name="xor"))
training.AddSamples(iter([t.AddSamplesRequest(model="xor", rows=rows, commit=True)]))
job = training.StartJob(t.StartJobRequest(model="xor")).job
*_, last = training.WatchJob(t.WatchJobRequest(id=job.id))
print(t.JobState.Name(last.job.state))
print(*prediction.Predict(p.PredictRequest(model="xor", rows=rows)).labels)
print(training.Learn(t.LearnRequest(model="xor", rows=rows)).learned_rows)
print(prediction.Evaluate(iter([p.EvaluateRequest(model="xor", rows=rows)])).metrics.accuracy)
models.DeleteModel(m.DeleteModelRequest(name="xor"))
print(len(models.ListModels(m.ListModelsRequest()).models))
"""


def test_it_runs_the_whole_flow(server, tmp_path):
    protos, out = ROOT / "proto", tmp_path / "generated"
    out.mkdir()
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}", f"--python_out={out}"]
    subprocess.run([*protoc, f"--grpc_python_out={out}", *protos.rglob("*.proto")], check=True)
    # Makes this package hide the installed one.
    (out / "perceptd/__init__.py").touch()

    printed = subprocess.check_output([sys.executable, "-c", FLOW, server.address], cwd=out)

    assert printed.decode().splitlines() == ["JOB_STATE_SUCCEEDED", "0 1 1 0", "4", "1.0", "0"]
