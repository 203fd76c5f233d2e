//! The real binary on a free port.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::{Stream, stream};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tonic::Status;
use tonic::transport::Channel;

use super::{Shell, eventually, items, number, numbers, rpc};

pub struct Server {
    process: Child,
    pub address: String,
    pub channel: Channel,
    /// Sent with every call.
    pub token: Option<String>,
    pub runtime: Runtime,
    pub flags: Vec<String>,
    /// A command that runs the server.
    launcher: Vec<String>,
    directory: TempDir,
    names: AtomicUsize,
}

impl Server {
    pub fn start() -> Self {
        Self::with_flags(&[])
    }

    pub fn with_flags(flags: &[&str]) -> Self {
        Self::launched(&[], flags)
    }

    pub fn launched(launcher: &[&str], flags: &[&str]) -> Self {
        Self::within(tempfile::tempdir().unwrap(), launcher, flags)
    }

    /// On a data directory that `make` makes.
    pub fn prepared(make: impl FnOnce(&Path)) -> Self {
        let directory = tempfile::tempdir().unwrap();
        make(&directory.path().join("data"));
        Self::within(directory, &[], &[])
    }

    pub fn from_backup(file: &Path) -> Self {
        Self::prepared(|data_dir| {
            _ = Shell::new().run(&format!(
                "restore {} --data-dir {}",
                file.display(),
                data_dir.display()
            ))
        })
    }

    /// Another server, from a backup of this one.
    pub fn restored(&self) -> Self {
        let shell = Shell::new();
        shell.run(&format!("backup file --server {}", self.address));
        Self::from_backup(&shell.0.path().join("file"))
    }

    fn within(directory: TempDir, launcher: &[&str], flags: &[&str]) -> Self {
        let [launcher, flags] =
            [launcher, flags].map(|words| Vec::from_iter(words.iter().map(ToString::to_string)));
        let runtime = Runtime::new().unwrap();
        let (process, address, channel) =
            spawn(directory.path().join("data"), &launcher, &flags, &runtime).unwrap();
        Self {
            process,
            address,
            channel,
            token: None,
            runtime,
            flags,
            launcher,
            directory,
            names: 0.into(),
        }
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn sample_files(&self) -> Vec<PathBuf> {
        let mut folder = self.data_dir().join("samples");
        if !folder.exists() {
            // It has mounts of its own.
            folder = format!("/proc/{}/root{}", self.id(), folder.display()).into();
        }
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// The reply to an HTTP/1.1 request.
    pub fn http(&self, start: &str, rest: &str) -> String {
        let mut stream = std::net::TcpStream::connect(&self.address).unwrap();
        let token = self.token.as_deref().unwrap_or_default();
        let request = format!(
            "{start} HTTP/1.1\r\nhost: perceptd\r\nconnection: close\r\nauthorization: Bearer {token}\r\n{rest}"
        );
        stream.write_all(request.as_bytes()).unwrap();
        std::io::read_to_string(stream).unwrap()
    }

    /// NaN if there is no such metric.
    pub fn metric(&self, name: &str) -> f64 {
        let (text, start) = (self.http("GET /metrics", "\r\n"), format!("perceptd_{name} "));
        text.lines()
            .find_map(|line| line.strip_prefix(&start))
            .map_or(f64::NAN, |value| value.parse().unwrap())
    }

    pub fn data_dir(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    /// kill -9.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// kill -9, from any thread. `restart` must follow.
    pub fn kill_soon(&self) {
        self.signal("KILL");
    }

    pub fn signal(&self, name: &str) {
        Command::new("sh")
            .args(["-c", &format!("kill -{name} {}", self.process.id())])
            .status()
            .unwrap();
        if name == "STOP" {
            eventually(|| self.is_stopped());
        }
    }

    fn is_stopped(&self) -> bool {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.id())).unwrap();
        let mut states =
            threads.flat_map(|thread| std::fs::read_to_string(thread?.path().join("stat")));
        states.all(|state| state.contains(") T "))
    }

    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.process.wait().unwrap()
    }

    /// Kills it if it is still running, and starts another on its data directory.
    pub fn restart(&mut self) {
        assert!(self.try_restart());
    }

    /// Says whether it started.
    pub fn try_restart(&mut self) -> bool {
        self.kill();
        let started = spawn(self.data_dir(), &self.launcher, &self.flags, &self.runtime);
        started.map(|started| (self.process, self.address, self.channel) = started).is_some()
    }

    /// The replies to a call, as they come.
    pub fn open(
        &self,
        rpc: &str,
        messages: impl Stream<Item = Value> + Send + 'static,
    ) -> impl Iterator<Item = Result<Value, Status>> {
        let mut replies = self.runtime.block_on(rpc::open(
            (self.channel.clone(), self.token.clone()),
            rpc,
            messages,
        ));
        std::iter::from_fn(move || match &mut replies {
            Ok(replies) => self.runtime.block_on(replies.message()).transpose(),
            Err(status) => Some(Err(status.clone())),
        })
    }

    /// Starts a call whose messages the test sends one by one. Aborting the task cancels the call.
    pub fn begin(
        &self,
        rpc: &'static str,
    ) -> (tokio::sync::mpsc::UnboundedSender<Value>, tokio::task::JoinHandle<Result<Value, Status>>)
    {
        let ((sender, messages), channel) =
            (tokio::sync::mpsc::unbounded_channel(), (self.channel.clone(), self.token.clone()));
        let messages = tokio_stream::wrappers::UnboundedReceiverStream::new(messages);
        let call =
            async move { Ok(rpc::open(channel, rpc, messages).await?.message().await?.unwrap()) };
        (sender, self.runtime.spawn(call))
    }

    pub fn try_stream(&self, rpc: &str, messages: Vec<Value>) -> Result<Value, Status> {
        self.open(rpc, stream::iter(messages)).next().unwrap()
    }

    pub fn try_call(&self, rpc: &str, request: Value) -> Result<Value, Status> {
        self.try_stream(rpc, vec![request])
    }

    #[track_caller]
    pub fn call(&self, rpc: &str, request: Value) -> Value {
        self.try_call(rpc, request).unwrap()
    }

    /// Creates a model with an unused name.
    pub fn empty_model(&self) -> String {
        let name = format!("model-{}", self.names.fetch_add(1, Ordering::Relaxed));
        self.call("CreateModel", json!({"name": name}));
        name
    }

    #[track_caller]
    pub fn model_with(&self, rows: impl Into<Value>) -> String {
        let model = self.empty_model();
        self.try_add(&model, rows).unwrap();
        model
    }

    pub fn try_add(&self, model: &str, rows: impl Into<Value>) -> Result<Value, Status> {
        self.try_call("AddSamples", json!({"model": model, "rows": rows.into(), "commit": true}))
    }

    pub fn model(&self, name: &str) -> Value {
        self.call("GetModel", json!({"name": name}))["model"].take()
    }

    pub fn try_start(&self, model: &str, spec: Value) -> Result<Value, Status> {
        Ok(self.try_call("StartJob", json!({"model": model, "spec": spec}))?["job"]["id"].take())
    }

    pub fn watch(&self, job: &Value) -> impl Iterator<Item = Value> {
        self.open("WatchJob", stream::iter([json!({"id": job})])).map(Result::unwrap)
    }

    pub fn wait(&self, job: &Value) -> Outcome {
        let events: Vec<_> = self.watch(job).collect();
        Outcome { job: events.last().unwrap()["job"].clone(), events }
    }

    /// Runs a job to its end, whatever that is.
    #[track_caller]
    pub fn run(&self, model: &str, spec: Value) -> Outcome {
        self.wait(&self.try_start(model, spec).unwrap())
    }

    /// Runs a job that must succeed.
    #[track_caller]
    pub fn train(&self, model: &str, spec: Value) -> Outcome {
        let outcome = self.run(model, spec);
        assert_eq!(outcome.job["state"], "JOB_STATE_SUCCEEDED", "{}", outcome.job);
        outcome
    }

    pub fn try_learn(&self, model: &str, rows: impl Into<Value>) -> Result<Value, Status> {
        self.try_call("Learn", json!({"model": model, "rows": rows.into()}))
    }

    #[track_caller]
    pub fn learn(&self, model: &str, rows: impl Into<Value>) -> Value {
        self.try_learn(model, rows).unwrap()
    }

    /// An exported file's pieces, as the messages that import it.
    pub fn export(&self, request: Value, into: &str) -> Vec<Value> {
        let pieces = self.open("ExportModel", stream::iter([request]));
        pieces.map(|piece| json!({"model": into, "data": piece.unwrap()["data"]})).collect()
    }

    pub fn try_predict(&self, model: &str, rows: impl Into<Value>) -> Result<Value, Status> {
        self.try_call("Predict", json!({"model": model, "rows": rows.into()}))
    }

    #[track_caller]
    pub fn predict(&self, model: &str, rows: impl Into<Value>) -> Value {
        self.try_predict(model, rows).unwrap()
    }

    #[track_caller]
    pub fn metrics(&self, model: &str, rows: impl Into<Value>) -> Value {
        self.call("Evaluate", json!({"model": model, "rows": rows.into()}))["metrics"].take()
    }

    #[track_caller]
    pub fn accuracy(&self, model: &str, rows: impl Into<Value>) -> f64 {
        number(&self.metrics(model, rows)["accuracy"])
    }

    /// Each plane's encoded weights followed by its bias, end to end.
    pub fn weights(&self, model: &str) -> Vec<f64> {
        let reply = self.call("GetWeights", json!({"model": model}));
        let plane =
            |plane: &Value| [numbers(&plane["weights"]), vec![number(&plane["bias"])]].concat();
        items(&reply["planes"]).iter().flat_map(plane).collect()
    }

    /// The weights that a spec learns from some rows.
    #[track_caller]
    pub fn learned(&self, rows: impl Into<Value>, spec: Value) -> Vec<f64> {
        let model = self.model_with(rows);
        self.train(&model, spec);
        self.weights(&model)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(
    data_dir: PathBuf,
    launcher: &[String],
    flags: &[String],
    runtime: &Runtime,
) -> Option<(Child, String, Channel)> {
    let mut words = launcher.iter().map(String::as_str).chain([env!("CARGO_BIN_EXE_perceptd")]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args(["serve", "--listen", "127.0.0.1:0"]).args(flags);
    command.env("PERCEPTD_DATA_DIR", data_dir).env("PERCEPTD_LOG", "perceptd=warn");
    let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
    let Some(Ok(line)) = BufReader::new(process.stdout.take().unwrap()).lines().next() else {
        process.wait().unwrap();
        return None;
    };
    let address = line.strip_prefix("listening on ").unwrap().to_owned();
    let channel = runtime
        .block_on(Channel::from_shared(format!("http://{address}")).unwrap().connect())
        .unwrap();
    Some((process, address, channel))
}

/// A finished job and all its events.
pub struct Outcome {
    pub job: Value,
    pub events: Vec<Value>,
}

impl Outcome {
    /// One figure of each epoch.
    pub fn by_epoch(&self, figure: &str) -> Vec<f64> {
        self.events
            .iter()
            .filter_map(|event| event.get("epoch"))
            .map(|epoch| number(&epoch[figure]))
            .collect()
    }

    pub fn message(&self) -> &str {
        self.job["message"].as_str().unwrap()
    }
}
