//! Commands that feed each other, on one data directory with no server.

use std::process::Stdio;

use crate::harness::*;

/// The second's standard output.
fn piped(shell: &Shell, first: &str, second: &str) -> String {
    let mut writer = shell.command(first).stdout(Stdio::piped()).spawn().unwrap();
    let mut reader = shell.command(second);
    reader.stdin(writer.stdout.take().unwrap()).stdout(Stdio::piped());
    let reader = reader.spawn().unwrap();
    eventually(|| writer.try_wait().unwrap().is_some());
    let output = reader.wait_with_output().unwrap();
    assert!(writer.wait().unwrap().success() && output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

fn with_model() -> Shell {
    let shell = Shell::new();
    shell.write("rows.csv", format!("x,label\n{}", "1,yes\n-1,no\n".repeat(20_000)));
    shell.run("train a rows.csv --algorithm perceptron");
    shell
}

#[test]
fn more_predictions_than_a_pipe_holds_can_be_learned() {
    let report = piped(&with_model(), "predict a rows.csv", "learn b - --label prediction --json");

    assert_mentions(&report, &["\"rows\": 40000"]);
}

#[test]
fn exports_and_backups_pass_through_a_pipe() {
    let shell = with_model();

    piped(&shell, "export a -", "import b -");
    piped(&shell, "backup -", "restore - --data-dir copy");

    assert_eq!(shell.run("predict b rows.csv --data-dir copy"), shell.run("predict a rows.csv"));
    assert!(!shell.0.path().join("-").exists());
}
