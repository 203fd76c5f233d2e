//! One client's calls, which depend only on a seed and which must all succeed.

use std::collections::VecDeque;
use std::fmt;

use serde_json::{Value, json};
use tonic::Status;

use crate::harness::*;

/// A model is then deleted, which bounds what is stored.
const STEPS_IN_A_LIFE: usize = 40;

pub struct Call {
    pub rpc: &'static str,
    pub model: String,
    messages: Vec<Value>,
}

impl Call {
    pub fn send(&self, server: &Server) -> Result<Value, Status> {
        if self.rpc == "DeleteJob" {
            // Each server makes up its own ids, so the script can only mean the oldest job.
            let list = server.try_call("ListJobs", json!({"model": self.model}))?;
            let oldest = items(&list["jobs"]).last().unwrap();
            return server.try_call(self.rpc, json!({"id": oldest["id"]}));
        }
        server.try_stream(self.rpc, self.messages.clone())
    }

    pub fn has_request_id(&self) -> bool {
        self.messages.iter().any(|message| message.get("requestId").is_some())
    }
}

impl fmt::Display for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} on {}", self.rpc, self.model)
    }
}

/// The pieces of a file for scripts to import.
pub fn exported_file(server: &Server) -> Vec<Value> {
    let model = server.model_with(mixed(1, 30));
    server.train(&model, spec());
    let pieces = server.export(json!({"model": model}), "");
    server.call("DeleteModel", json!({"name": model}));
    pieces
}

fn spec() -> Value {
    standard("PERCEPTRON", json!({"maxEpochs": 20}))
}

pub struct Script<'a> {
    model: String,
    file: &'a [Value],
    random: Random,
    planned: VecDeque<Call>,
}

impl<'a> Script<'a> {
    pub fn new(seed: u64, file: &'a [Value]) -> Self {
        let model = format!("client-{seed}");
        Self { model, file, random: Random::new(seed), planned: VecDeque::new() }
    }

    pub fn next_call(&mut self) -> Call {
        if self.planned.is_empty() {
            self.plan_a_life();
        }
        self.planned.pop_front().unwrap()
    }

    /// Every life has the same name and request ids, so leftovers of an earlier one would show.
    fn plan_a_life(&mut self) {
        let (mut uploads, mut versions, mut jobs, mut has_learned) = (1..1, 1..1, 0, false);
        if self.random.below(2) == 0 {
            self.plan("CreateModel", vec![json!({"name": self.model})]);
        } else {
            self.import();
            versions.end += 1;
        }
        for _ in 0..STEPS_IN_A_LIFE {
            match self.random.below(11) {
                0 | 1 => {
                    self.upload();
                    uploads.end += 1;
                }
                2 | 3 if !uploads.is_empty() => {
                    has_learned |= self.train();
                    (jobs, versions.end) = (jobs + 1, versions.end + 1);
                }
                4 => {
                    self.import();
                    versions.end += 1;
                }
                5 if !uploads.is_empty() => {
                    self.plan_one("DeleteUpload", json!({"id": uploads.next()}));
                }
                // The newest is being served.
                6 if versions.len() > 1 => {
                    self.plan_one("DeleteVersion", json!({"version": versions.next()}));
                }
                7 if jobs > 0 => {
                    self.plan("DeleteJob", Vec::new());
                    jobs -= 1;
                }
                8 if has_learned => {
                    self.plan_one("DeleteLearnedRows", json!({"endTime": "2200-01-01T00:00:00Z"}));
                    has_learned = false;
                }
                _ => {
                    self.learn();
                    has_learned = true;
                }
            }
        }
        self.plan("DeleteModel", vec![json!({"name": self.model})]);
    }

    fn upload(&mut self) {
        let mut messages = vec![json!({"model": self.model, "requestId": self.request_id()})];
        messages.extend((0..2 + self.random.below(3)).map(|_| json!({"rows": self.rows()})));
        messages.push(json!({"commit": true}));
        self.plan("AddSamples", messages);
    }

    /// Says whether the model also learns during the job, which gives the same weights whichever
    /// of the two ends first.
    fn train(&mut self) -> bool {
        self.plan_one("StartJob", json!({"spec": spec(), "requestId": self.request_id()}));
        let learns = self.random.below(2) == 0;
        if learns {
            self.learn();
        }
        self.plan_one("WatchJob", json!({"afterSequence": u64::MAX}));
        learns
    }

    fn learn(&mut self) {
        let request = json!({"rows": self.rows(), "requestId": self.request_id()});
        self.plan_one("Learn", request);
    }

    fn import(&mut self) {
        let address = |piece: &Value| merged(piece.clone(), json!({"model": self.model}));
        self.plan("ImportModel", self.file.iter().map(address).collect());
    }

    fn rows(&mut self) -> Vec<Value> {
        mixed(self.random.below(usize::MAX) as u64, 3 + self.random.below(10))
    }

    fn request_id(&self) -> String {
        format!("call-{}", self.planned.len())
    }

    fn plan_one(&mut self, rpc: &'static str, request: Value) {
        self.plan(rpc, vec![merged(request, json!({"model": self.model}))]);
    }

    fn plan(&mut self, rpc: &'static str, messages: Vec<Value>) {
        self.planned.push_back(Call { rpc, model: self.model.clone(), messages });
    }
}
