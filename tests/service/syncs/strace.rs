//! Traces a running server, and picks out its writes, syncs and replies.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;
use tokio::net::UnixStream;

use crate::harness::{Server, assert_mentions};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// `sled/db`.
    Database,
    /// A file in `samples`.
    Samples,
    /// `samples` itself, which creating or renaming a segment writes to.
    Directory,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Write(Place),
    Sync,
    /// A gRPC message, on its way to the client.
    Reply,
}

/// A system call that succeeded.
#[derive(Debug)]
pub struct Event {
    pub action: Action,
    pub path: PathBuf,
    /// Lines of the trace. strace holds a thread until it has printed, so effects follow causes.
    pub began: usize,
    pub ended: usize,
}

pub struct Tracer {
    process: Child,
    output: NamedTempFile,
    data_dir: PathBuf,
}

impl Tracer {
    pub fn attach(server: &Server) -> Self {
        let data_dir = server.data_dir().canonicalize().unwrap();
        let socket = server.runtime.block_on(UnixStream::connect(data_dir.join("socket"))).unwrap();
        let pid = socket.peer_cred().unwrap().pid().unwrap().to_string();
        let output = NamedTempFile::new().unwrap();
        let mut process = Command::new("strace")
            .args(["-f", "-y", "-xx", "-s", "512", "-p", &pid, "-o"])
            .arg(output.path())
            .arg("--trace=/^(p?write|send|open|rename|f(data)?sync)")
            .stderr(Stdio::piped())
            .spawn()
            .expect("strace should be installed");
        let greeting = BufReader::new(process.stderr.as_mut().unwrap()).lines().next();
        assert_mentions(&greeting.unwrap().unwrap(), &["attached"]);
        Self { process, output, data_dir }
    }

    /// Waits for the server to die. The events are in the order that they began.
    pub fn finish(mut self) -> Vec<Event> {
        self.process.wait().unwrap();
        let text = std::fs::read_to_string(self.output.path()).unwrap();
        let event = |(call, lines): (String, Range<usize>)| {
            let (action, path) = interpret(&call, &self.data_dir)?;
            Some(Event { action, path, began: lines.start, ended: lines.end })
        };
        let mut events: Vec<_> = whole_calls(&text).into_iter().filter_map(event).collect();
        events.sort_by_key(|event| event.began);
        events
    }
}

/// Joins the halves of calls that another thread's line came between.
fn whole_calls(trace: &str) -> Vec<(String, Range<usize>)> {
    let (mut calls, mut unfinished) = (Vec::new(), HashMap::new());
    for (at, line) in trace.lines().enumerate() {
        let (thread, text) = line.split_once(' ').unwrap();
        if let Some(head) = text.trim_start().strip_suffix("<unfinished ...>") {
            unfinished.insert(thread, (head, at));
        } else if let Some((head, began)) = unfinished.remove(thread) {
            calls.push((format!("{head}{text}"), began..at));
        } else {
            calls.push((text.trim_start().into(), at..at));
        }
    }
    calls
}

fn interpret(call: &str, data_dir: &Path) -> Option<(Action, PathBuf)> {
    let ((name, arguments), (_, result)) = (call.split_once('(')?, call.rsplit_once(" = ")?);
    let (samples, mut strings) =
        (data_dir.join("samples"), arguments.split('"').skip(1).step_by(2));
    let as_path = |escaped| PathBuf::from(String::from_utf8(unescape(escaped)).unwrap());
    let file = arguments.split(['<', '>']).nth(1).map(as_path).unwrap_or_default();
    if file.to_string_lossy().starts_with("socket:") {
        // The kill may come before strace has seen the last reply's result.
        let bytes: Vec<_> = strings.flat_map(unescape).collect();
        return (!result.starts_with('-') && has_data_frame(&bytes))
            .then_some((Action::Reply, file));
    }
    if result.starts_with(['-', '?']) {
        None
    } else if name.starts_with("open") || name.starts_with("rename") {
        let is_new = name.starts_with("rename") || arguments.contains("O_CREAT");
        let is_segment = strings.any(|path| as_path(path).extension() == Some("segment".as_ref()));
        (is_new && is_segment).then_some((Action::Write(Place::Directory), samples))
    } else if name.ends_with("sync") {
        Some((Action::Sync, file))
    } else if file == data_dir.join("sled/db") {
        Some((Action::Write(Place::Database), file))
    } else if file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"#")) {
        // A scratch file has no name, so nothing can rely on it after a crash.
        None
    } else {
        file.starts_with(samples).then_some((Action::Write(Place::Samples), file))
    }
}

/// `-xx` prints every byte as `\xNN`.
fn unescape(text: &str) -> Vec<u8> {
    text.split("\\x").skip(1).map(|hex| u8::from_str_radix(&hex[..2], 16).unwrap()).collect()
}

/// Messages travel in HTTP/2 frames of type 0. The others are headers, pings, settings and the like.
fn has_data_frame(mut bytes: &[u8]) -> bool {
    while let Some((&[high, middle, low, kind, ..], rest)) = bytes.split_first_chunk::<9>() {
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        if kind == 0 && length > 0 {
            return true;
        }
        bytes = rest.get(length..).unwrap_or_default();
    }
    false
}
