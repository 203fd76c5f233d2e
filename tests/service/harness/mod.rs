//! Spawns servers and commands, and makes up rows for them.

mod command;
mod rows;
mod rpc;
mod server;
mod table;

pub use command::Shell;
pub use rows::*;
pub use rpc::POOL;
use serde_json::Value;
pub use server::Server;
pub use table::{Sample, Truth};
use tonic::{Code, Status};

/// One of the grpcurl bodies in `examples`.
pub fn example(name: &str) -> Value {
    let path = format!("{}/examples/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn numbers(list: &Value) -> Vec<f64> {
    items(list).iter().map(number).collect()
}

/// One member of each object in a list.
pub fn each(list: &Value, member: &str) -> Value {
    items(list).iter().map(|item| item[member].clone()).collect()
}

/// Two JSON objects as one.
pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Waits for something that the server does in the background.
#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !is_so() {
        assert!(began.elapsed().as_secs() < 30, "it never came about");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

/// Within `tolerance`, relative to each expected number or to 1.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_close),
        "{found:?} is not {expected:?}"
    );
}

#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    assert!(
        phrases.iter().all(|phrase| text.contains(phrase)),
        "{text:?} lacks one of {phrases:?}"
    );
}

#[track_caller]
pub fn assert_refused(reply: Result<Value, Status>, code: Code, phrases: &[&str]) {
    let status = reply.expect_err("the call should have failed");
    assert_eq!(status.code(), code, "{}", status.message());
    assert_mentions(status.message(), phrases);
}
