//! Kills a command, or fills its disk, at each of its file operations in turn.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::*;
use crate::migration::{checked_replies, copy_data, fixture};

const CHANGES: [&str; 9] = [
    "write",
    "pwrite64",
    "fsync",
    "fdatasync",
    "ftruncate",
    "fallocate",
    "/^rename",
    "/^unlink",
    "/^mkdir",
];

/// Runs a command until one of its threads makes the `nth` of these calls. Says whether one did.
fn interrupt(line: &str, data_dir: &Path, calls: &str, fault: &str, nth: usize) -> bool {
    let trace = data_dir.with_file_name("trace");
    let mut command = Command::new("strace");
    command.args(["-f", "-e", &format!("trace={calls}"), "-o"]).arg(&trace);
    command.args(["-e", &format!("inject={calls}:{fault}:when={nth}")]);
    command.arg(env!("CARGO_BIN_EXE_perceptd")).args(line.split(' '));
    command.arg("--data-dir").arg(data_dir).env_remove("PERCEPTD_SERVER").output().unwrap();
    let trace = fs::read_to_string(trace).unwrap();
    trace.contains("(INJECTED)") || trace.contains("killed by SIGKILL")
}

/// `finish` does what a user would do next, and `check` is given a server on the result.
fn for_each_interruption(
    prepare: impl Fn(&Path),
    line: &str,
    finish: impl Fn(&Path),
    check: impl Fn(&Server),
) {
    let mut interruptions = 0;
    for fault in ["signal=KILL", "error=ENOSPC"] {
        for calls in CHANGES {
            // Threads also wake each other by writing, which no full disk can stop.
            if calls == "write" && fault.starts_with("error") {
                continue;
            }
            for nth in 1.. {
                println!("{fault} at {calls} {nth}");
                let mut was_interrupted = false;
                check(&Server::prepared(|data_dir| {
                    prepare(data_dir);
                    was_interrupted = interrupt(line, data_dir, calls, fault, nth);
                    finish(data_dir);
                }));
                if !was_interrupted {
                    break;
                }
                interruptions += 1;
            }
        }
    }
    assert!(interruptions > 20, "{interruptions}");
}

#[test]
#[ignore = "needs strace"]
fn a_new_directory_opens_after_any_interruption() {
    let check = |server: &Server| {
        let model = server.model_with(and());
        server.train(&model, raw("PERCEPTRON", json!({})));
        assert_eq!(server.accuracy(&model, and()), 1.0);
    };
    for_each_interruption(|_| {}, "models list", |_| {}, check);
}

#[test]
#[ignore = "needs strace"]
fn opening_and_migrating_end_the_same_after_any_interruption() {
    let expected = checked_replies(&Server::prepared(copy_data));
    let check = |server: &Server| assert_eq!(checked_replies(server), expected);
    for_each_interruption(copy_data, "explain online", |_| {}, check);
}

#[test]
#[ignore = "needs strace"]
fn a_restore_can_be_run_again_after_any_interruption() {
    let backup = fixture("format-1/backup");
    let expected = checked_replies(&Server::from_backup(&backup));
    let line = format!("restore {}", backup.display());
    // It is refused if the first had finished, which the check then shows.
    let again = |data_dir: &Path| {
        let line = format!("{line} --data-dir {}", data_dir.display());
        Shell::new().command(&line).output().unwrap();
    };
    let check = |server: &Server| assert_eq!(checked_replies(server), expected);
    for_each_interruption(|_| {}, &line, again, check);
}

#[test]
#[ignore = "needs strace"]
fn a_deletion_and_its_rewrite_lose_nothing_else_after_any_interruption() {
    let shell = with_a_secret();
    let expected = Server::prepared(|data_dir| copy(&shell, data_dir)).predict("kept", and());
    let line = "models delete secret";
    let again = |data_dir: &Path| {
        shell.command(&format!("{line} --data-dir {}", data_dir.display())).output().unwrap();
        assert!(!holds_the_secret(data_dir));
    };
    let check = |server: &Server| assert_eq!(server.predict("kept", and()), expected);
    for_each_interruption(|data_dir| copy(&shell, data_dir), line, again, check);
}

#[test]
#[ignore = "needs strace"]
fn weights_that_take_several_commits_are_whole_or_absent_after_any_interruption() {
    let (source, shell) = (Server::start(), Shell::new());
    let (model, weights) = (source.empty_model(), Random::new(1).vector(150_000));
    source.call("SetWeights", json!({"model": model, "planes": [{"weights": weights}]}));
    shell.run(&format!("export {model} file --server {}", source.address));
    let strongest = json!({"model": "large", "top": 5});
    let expected = source.call("GetWeights", merged(strongest.clone(), json!({"model": model})));

    let line = format!("import large {}", shell.0.path().join("file").display());
    let check = |server: &Server| match server.try_call("GetWeights", strongest.clone()) {
        Ok(found) => assert_eq!(found, expected),
        Err(status) => {
            assert_eq!(status.code(), tonic::Code::NotFound, "{status}");
            // What was left of it has been collected, or a backup would hold it.
            shell.run(&format!("backup backup --server {}", server.address));
            let backup = shell.0.path().join("backup");
            assert!(fs::metadata(&backup).unwrap().len() < 4096);
            fs::remove_file(backup).unwrap();
        }
    };
    for_each_interruption(|_| {}, &line, |_| {}, check);
}

fn with_a_secret() -> Shell {
    let shell = Shell::new();
    shell.write("secret.csv", "text,label\nxylophone lessons,a\nsomething else,b\n");
    shell.write("and.jsonl", and().iter().map(|row| format!("{row}\n")).collect::<String>());
    shell.run("train secret secret.csv --algorithm perceptron --text text");
    shell.run("train kept and.jsonl --algorithm perceptron");
    assert!(holds_the_secret(&shell.0.path().join("perceptd-data/sled")));
    shell
}

fn copy(shell: &Shell, data_dir: &Path) {
    let source = shell.0.path().join("perceptd-data");
    assert!(Command::new("cp").arg("-R").arg(source).arg(data_dir).status().unwrap().success());
}

fn holds_the_secret(folder: &Path) -> bool {
    Command::new("grep").args(["-rqs", "xylophone"]).arg(folder).status().unwrap().success()
}

#[test]
fn a_deleted_models_words_leave_the_disk_though_the_server_is_killed_first() {
    let shell = with_a_secret();
    let mut server = Server::prepared(|data_dir| copy(&shell, data_dir));
    let expected = server.predict("kept", and());
    server.call("DeleteModel", json!({"name": "secret"}));

    server.restart();

    eventually(|| !server.data_dir().join("erasure-due").exists());
    assert!(!holds_the_secret(&server.data_dir()));
    assert_eq!(server.predict("kept", and()), expected);
}

#[test]
fn a_deleted_rows_words_leave_the_disk_once_the_model_no_longer_has_them() {
    let mut server = Server::start();
    let model = server.model_with(["a", "b"].map(|label| json!({"text": label, "label": label})));
    server.train(&model, raw("PERCEPTRON", json!({})));
    server.learn(&model, [json!({"text": "xylophone", "label": "a"})]);
    server.call("DeleteLearnedRows", json!({"model": model, "endTime": "2200-01-01T00:00:00Z"}));
    assert!(server.terminate().success() && holds_the_secret(&server.data_dir()));
    server.restart();

    server.call("SetServingVersion", json!({"model": model, "version": 1}));

    assert!(server.terminate().success() && !holds_the_secret(&server.data_dir()));
}

#[test]
fn a_snapshot_that_sled_did_not_finish_is_no_damage() {
    let mut server = Server::start();
    let model = server.model_with(and());
    server.kill();
    fs::write(server.data_dir().join("sled/snap.00000000FFFFFFFF.generating"), "").unwrap();

    server.restart();

    assert_eq!(server.model(&model)["rows"], 4);
}

#[test]
fn ctrl_c_in_a_backup_leaves_no_file() {
    let server = Server::start();
    server.signal("STOP");
    let shell = Shell::new();
    let folder = shell.0.path();
    let backup =
        shell.command(&format!("backup file --server {}", server.address)).spawn().unwrap();
    eventually(|| fs::read_dir(folder).unwrap().count() == 1);

    kill_process(Pid::from_child(&backup), Signal::INT).unwrap();

    let output = backup.wait_with_output().unwrap();
    assert!(!output.status.success());
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}
