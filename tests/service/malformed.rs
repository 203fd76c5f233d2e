//! Files whose checksums are right, but whose parts do not fit together.

use std::fs;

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
    let unread_column = b"schema\x82\xa1v\x81\xa6Vector\xcf\xff\xff\xff\xff\xff\xff\xff\xff";
    let nested = [&b"\x85\xa1x"[..], &[0x91; 100_000], b"\xc0\xa9predictor"].concat();

    for (old, new) in [
        (&2000u64.to_le_bytes()[..], &1000u64.to_le_bytes()[..]),
        (b"schema\x81", unread_column),
        (b"\xa6sparse\xa6Sparse", b"\xa6sparse\xa6String"),
        (b"name\xa6sparse", b"name\xa5other"),
        (b"\xa3yes", b"\xa2no"),
        (b"\xa3yes", &long_label),
        (b"\x84\xa9predictor", &nested),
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
    // The count is 6, and the mean comes next.
    let start = [&b"statistics\x91\x93\xcb"[..], &6f64.to_be_bytes(), b"\xcb"].concat();
    forge(&[&start[..], b"\x40\x1c"].concat(), &[&start[..], b"\x7f\xf8"].concat());

    shell.run("import copy file");
    shell.run("learn copy rows");
}
