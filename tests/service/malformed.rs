//! Files whose checksums are right, but whose parts do not fit together.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::harness::*;

/// A stored value with the first `old` replaced, and a checksum to match.
#[track_caller]
fn forged(value: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = value.windows(old.len()).position(|found| found == old).expect("nothing to replace");
    let mut bytes = [&value[..at], new, &value[at + old.len()..value.len() - 4]].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

#[test]
fn a_segment_whose_parts_do_not_fit_fails_the_job() {
    let server = Server::start();
    let sparse = json!({"indices": [1], "values": [1]});
    let row = |x| json!({"fields": {"a": [x, 1], "b": x, "c": sparse}, "label": format!("{x}")});
    let model = server.model_with(vec![row(1), row(2), row(3)]);
    let path = fs::read_dir(server.data_dir().join("samples")).unwrap().next().unwrap();
    let (path, spec) = (path.unwrap().path(), json!({"algorithm": "ALGORITHM_SVM", "bins": 4}));
    let file = fs::read(&path).unwrap();
    // The index is [[3, a 16-bit offset]].
    let (frame, index) = file.split_at(file.len() - 12);
    let in_frame = |old: &[u8], new: &[u8]| [&forged(frame, old, new), index].concat();
    let in_index = |old: &[u8], new: &[u8]| [frame, &forged(index, old, new)].concat();

    for bytes in [
        in_frame(b"rows\x03", b"rows\x04"),
        in_frame(b"width\x02", b"width\x03"),
        in_frame(b"width\x02", b"width\x00"),
        in_frame(b"name\xa1b", b"name\xa1a"),
        in_frame(b"F64", b"F32"),
        in_frame(b"\x01\0\0\0\x02\0\0\0\x03\0\0\0", b"\x09\0\0\0\x02\0\0\0\x03\0\0\0"),
        in_frame(b"\x02\0\0\0\x03\0\0\0", b"\x02\0\0\0\x09\0\0\0"),
        in_index(b"\x92\x03", b"\x92\x04"),
        in_index(b"\x92\x03", b"\x92\x00"),
        in_index(&index[5..8], b"\xcd\xff\xff"),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_mentions(server.run(&model, spec.clone()).message(), &["damaged", "upload 1"]);
    }

    // The vector and the number trade names, so the frame disagrees only with its upload's record.
    let traded = forged(&forged(frame, b"name\xa1a", b"name\xa10"), b"name\xa1b", b"name\xa1a");
    fs::write(&path, [&traded, index].concat()).unwrap();
    assert_mentions(server.run(&model, spec).message(), &["send a vector of width 2"]);
}

/// Teaches or trains a model on `rows`, and returns a function that writes its export, forged.
fn forger(shell: &Shell, command: &str, rows: &str) -> impl Fn(&[u8], &[u8]) {
    shell.write("rows", rows);
    shell.run(command);
    shell.run("export original file");
    let file = fs::read(shell.0.path().join("file")).unwrap();
    move |old, new| shell.write("file", [&file[..8], &forged(&file[8..], old, new)].concat())
}

#[test]
fn an_export_whose_parts_do_not_fit_is_refused() {
    let (shell, rows) = (Shell::new(), "yes 1000:1\nno 2000:1\n");
    let forge = forger(&shell, "train original rows --algorithm perceptron", rows);
    let long_label = [&b"\xd9\xff"[..], &[b'x'; 255]].concat();
    let nested = [&b"\x86\xa1x"[..], &[0x91; 100_000], b"\xc0\xa7learner"].concat();

    for (old, new) in [
        (&2000u64.to_le_bytes()[..], &1000u64.to_le_bytes()[..]),
        (b"divisors\xc4\x08\0\0\x80?", b"divisors\xc4\x04"),
        (b"added\xc4\0\xabnew_columns", b"added\xc4\x04\x07\0\0\0\xabnew_columns"),
        (b"\xaaTwoClasses\x92\xa2no\xa3yes", b"\xaaTwoClasses\x93\xa2no\xa3yes\xa1z"),
        (b"sparse\xc4\x02", b"sparse\xc4\x03\x80"),
        (b"\xa3yes", b"\xa2no"),
        (b"\xa3yes", &long_label),
        (b"\x85\xa7learner", &nested),
    ] {
        forge(old, new);
        shell.fails("import copy file", &["damaged"]);
    }

    // These are refused before they are unpacked.
    forge(b"small\xc4\0", &[&b"small\xc4\xff"[..], &[0xff; 255]].concat());
    shell.fails("import copy file", &["more indices than weights"]);
}

#[test]
fn an_imported_mean_that_is_no_number_does_not_stop_learning() {
    let (shell, rows) = (Shell::new(), format!("x,label\n{}", "6,a\n8,b\n".repeat(3)));
    let forge = forger(&shell, "learn original rows", &rows);
    let means = |mean: f64| [&b"means\xc4\x08"[..], &mean.to_le_bytes()].concat();
    forge(&means(7.0), &means(f64::NAN));

    shell.run("import copy file");
    shell.run("learn copy rows");
}

#[test]
fn an_export_of_format_1_whose_parts_do_not_fit_is_refused() {
    let shell = Shell::new();
    let exports = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1-checkpoints");
    let file = fs::read(exports.join("exports/grown")).unwrap();

    for (old, new) in [
        (&b"kind\x81\xa6Vector\x02"[..], &b"kind\x81\xa6Vector\x03"[..]),
        (b"kind\x81\xa6Vector\x02", b"kind\x81\xa6Vector\xcf\xff\xff\xff\xff\xff\xff\xff\xff"),
        (b"name\xa3job", b"name\xa3age"),
        (b"classes\x93\xa1b", b"classes\x92"),
        (b"classes\x93\xa1b", b"classes\x93\xa1a"),
    ] {
        shell.write("file", [&file[..8], &forged(&file[8..], old, new)].concat());
        shell.fails("import copy file", &["damaged"]);
    }
}
