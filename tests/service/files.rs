//! Files as people save them give the same model as a clean one, or a message that names the cause.

use std::io::Write;

use serde_json::json;

use crate::harness::*;

const CLEAN: &str = "age,income,city,label
31,1200.5,Oslo,no
45,2400.25,Lima,yes
,3100,Oslo,yes
28,900.75,,no
52,2800.5,Lima,yes
39,1000.5,Oslo,no
";

/// What a model that is trained on a file predicts for the clean rows.
#[track_caller]
fn learned(shell: &Shell, contents: impl AsRef<[u8]>, flags: &str) -> String {
    shell.write("clean.csv", CLEAN);
    shell.write("file", contents);
    shell.run(format!("train m file --algorithm adaline {flags}").trim());
    let predictions = shell.run("predict m clean.csv");
    shell.run("models delete m");
    predictions
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn map_lines(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

#[test]
fn a_table_saved_another_ordinary_way_gives_the_same_model() {
    let shell = Shell::new();
    let expected = learned(&shell, CLEAN, "");
    let quoted = map_lines(CLEAN, |line| format!("\"{}\"", line.replace(',', "\",\"")));
    let texts = [
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ", "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replace('.', ",").replace("1200", "1.200"),
        CLEAN.replace("1200.5", "\"$1,200.50\""),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace("31,", "３１,"),
        CLEAN.replace('\n', "\n\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("\n,", "\nNA,").replace(",,", ",?,"),
        CLEAN.trim_end().into(),
        format!("\u{feff}{CLEAN}"),
        format!("Customers, 2026\n\n{CLEAN}"),
        format!("Customers,,,\n,,,\n{CLEAN},,,\n"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace("52,", "age,income,city,label\n52,"),
        map_lines(CLEAN, |line| line.rsplit(',').collect::<Vec<_>>().join(",")),
        map_lines(CLEAN, |line| {
            format!("{},{line}", if line.starts_with("age") { 0 } else { line.len() })
        })[1..]
            .into(),
        quoted.replace(',', "\t"),
        quoted,
    ];
    let utf16 =
        [0xfeff].into_iter().chain(CLEAN.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for contents in texts.map(String::into_bytes).into_iter().chain([gzip(CLEAN), utf16]) {
        assert_eq!(
            learned(&shell, &contents, ""),
            expected,
            "{}",
            String::from_utf8_lossy(&contents)
        );
    }
}

#[test]
fn json_lines_give_the_same_model_as_a_table() {
    let shell = Shell::new();
    let object = |line: &str| {
        let cells: Vec<_> = line.split(',').collect();
        json!({"age": cells[0].parse::<f64>().ok(), "label": cells[3], "income": cells[1].parse::<f64>().ok(), "city": cells[2]}).to_string()
    };
    let lines = map_lines(CLEAN.split_once('\n').unwrap().1, object);

    assert_eq!(learned(&shell, &lines, ""), learned(&shell, CLEAN, ""));
    let untidy = format!(
        "// exported\n{}",
        lines.replace("1200.5", "\"1200.5\"").replacen("Oslo", "Oslo ", 1)
    );
    assert_eq!(learned(&shell, untidy, ""), learned(&shell, CLEAN, ""));
    shell.run("train m clean.csv");
    shell.write("rows.jsonl", &lines);
    assert_eq!(shell.run("predict m rows.jsonl"), shell.run("predict m clean.csv"));
    shell.write("rows.jsonl", lines.replace("income", "pay"));
    shell.fails("predict m rows.jsonl", &["lacks \"income\""]);
}

#[test]
fn a_file_without_a_header_follows_the_one_that_was_trained_on() {
    let shell = Shell::new();
    let expected = learned(&shell, CLEAN, "");
    let body = CLEAN.split_once('\n').unwrap().1;
    shell.write("body.csv", body);
    shell.write("inputs.csv", map_lines(body, |line| line.rsplit_once(',').unwrap().0.into()));
    shell.write("narrow.csv", "31,1200.5\n");

    for (model, file) in [("named", "clean.csv"), ("numbered", "body.csv")] {
        shell.run(&format!("train {model} {file} --algorithm adaline"));
        assert_eq!(shell.run(&format!("predict {model} body.csv")), expected);
        assert_eq!(shell.run(&format!("predict {model} inputs.csv")), expected);
        shell.fails(&format!("predict {model} narrow.csv"), &["2 columns", "add a header"]);
    }
}

#[test]
fn quotes_are_text_in_a_plain_tsv_and_may_hold_line_breaks_in_a_csv() {
    let shell = Shell::new();
    shell.write("a.tsv", "ham\t\"See you soon\nspam\tWin a prize\" now\nham\t\"Hi\" she said\nspam\tFree money here\n");
    shell.write("b.csv", "text,label\r\n\"one\r\ntwo, \"\"three\"\"\",a\r\nfour,b\r\n");

    let plain = shell.json("train a a.tsv");

    assert_eq!(
        (&plain["job"]["rows"], &plain["version"]["labels"]),
        (&json!(4), &json!(["ham", "spam"]))
    );
    assert_eq!(shell.json("train b b.csv")["job"]["rows"], 2);
}

#[test]
fn predictions_line_up_with_rows_that_are_empty_or_hold_commas() {
    let shell = Shell::new();
    shell.write("line.csv", "x,y\n1,2.5\n2,4.5\n3,6.5\n");
    shell.write(
        "texts.tsv",
        "spam\twin a prize\nham\tthanks a lot\nspam\twin money now\nham\tsee you soon\n",
    );
    shell.run("train line line.csv");
    shell.run("train texts texts.tsv");
    let predict = |model: &str, contents: &str| {
        shell.write("rows", contents);
        shell.run(&format!("predict {model} rows"))
    };

    let expected = predict("line", "x\n1\nNA\nNA\n3\n");

    assert_eq!(predict("line", "x,y\n1,0\n,\n,\n3,0\n"), expected);
    assert_eq!(predict("line", "x\n1\n\n\n3\n\n"), expected);
    assert_eq!(
        predict("texts", "win, you\nthanks, now\n"),
        predict("texts", "ham\twin, you\nham\tthanks, now\n")
    );
}

#[test]
fn another_encoding_is_read_once_it_is_named() {
    let shell = Shell::new();
    shell.write(
        "a.csv",
        encoding_rs::SHIFT_JIS.encode("本文,label\n売上が増加,良い\n売上が減少,悪い\n").0,
    );

    shell.fails("train m a.csv", &["not UTF-8", "--encoding"]);
    assert_eq!(
        shell.json("train m a.csv --encoding shift_jis")["version"]["labels"],
        json!(["悪い", "良い"])
    );
}

#[test]
fn libsvm_is_read_in_any_order_with_comments_and_gzip() {
    let shell = Shell::new();
    shell.write("a", "+1 1:0.5 3:2\n-1 2:1\n-1\n");
    shell.write("b", gzip("# made by hand\r\n+1 qid:1 3:1 1:.5 3:1 # first\r\n\r\n-1\t2:1 \r\n-1"));
    shell.run("train a a --algorithm adaline");
    shell.run("train b b --algorithm adaline");

    assert_eq!(shell.run("predict b b"), shell.run("predict a a"));
    assert_eq!(shell.json("evaluate a b")["accuracy"], 1.0);
}

#[test]
fn flags_override_what_is_assumed() {
    let shell = Shell::new();
    shell.write("a.csv", "zip,region,w,grade\n0150,NA,1,1\n0150,EU,3,2\n0151,EU,0,3\n");

    let version = shell
        .json("train m a.csv --category zip --weight w --task regression --missing -")["version"]
        .take();

    assert_eq!(
        each(&version["columns"], "role"),
        json!(["STRING_ROLE_CATEGORY", "STRING_ROLE_CATEGORY"])
    );
    assert_eq!(shell.json("models show m")["task"], "TASK_REGRESSION");
    assert_eq!(shell.json("uploads list m")[0].get("missing"), None);
    assert_eq!(
        shell.json("train n a.csv --label 2 --missing -")["version"]["labels"],
        json!(["EU", "NA"])
    );
}

#[test]
fn a_bad_file_gets_its_line_column_and_remedy_and_stores_nothing() {
    let shell = Shell::new();
    let long = format!("x,label\n\n{}", "1.5,a\n2.5,b\n".repeat(30_000));
    let refusals: [(String, &[&str]); 14] = [
        (
            format!("{long}n.a.,a\n"),
            &["line 60003, column \"x\": \"n.a.\" is not a number", "--missing"],
        ),
        (format!("{long}inf,a\n"), &["line 60003, column \"x\": \"inf\" is infinite", "--missing"]),
        (format!("{long}3,a,b\n"), &["line 60003", "3 fields", "have 2"]),
        (format!("{long}3,\n"), &["line 60003, column \"label\": is empty"]),
        (format!("{long}3,\"a\n4,b\n"), &["line 60003", "not closed"]),
        ("x,label\n1,1\n\n2,0\n3,1.0\n".into(), &["line 5, label \"1.0\"", "one spelling"]),
        ("x;label\n1,234;a\n2,345;b\n".into(), &["\"1,234\"", "--decimal"]),
        ("x;label\n77.516;a\n215.646;b\n".into(), &["\"77.516\"", "--decimal"]),
        (
            format!("x,label\n{}1,0.5\n2,1.5\n3,2.5\n", "1,0\n".repeat(3000)),
            &["fractions", "--task"],
        ),
        ("x,label\n1,a\n2,a\n".into(), &["the only label is \"a\" (2 rows)"]),
        ("x,label\n".into(), &["a header but no rows"]),
        ("\n".into(), &["it is empty"]),
        ("1 1:2\n0 2:3\n1 3:x\n".into(), &["line 3", "\"3:x\" is not index:value"]),
        (
            "{\"x\":[1],\"label\":\"a\"}\n{\"x\":\"b\",\"label\":\"b\"}\n".into(),
            &["line 2, column \"x\": is a string"],
        ),
    ];
    for (contents, phrases) in refusals {
        shell.write("file", contents);
        shell.fails("train m file", phrases);
    }
    shell.write("file", &gzip(&long)[..300]);
    shell.fails("train m file", &["file: "]);
    assert_eq!(shell.json("models list"), json!([]));
}

#[test]
fn a_file_that_lacks_a_column_or_the_label_is_refused() {
    let shell = Shell::new();
    shell.write("clean.csv", CLEAN);
    shell.write("short.csv", "age,city\n31,Oslo\n");
    shell.write("inputs.csv", "age,income,city\n31,5,Oslo\n");
    shell.run("train m clean.csv");

    shell.fails("predict m short.csv", &["lacks \"income\""]);
    shell.fails("evaluate m inputs.csv", &["no label column \"label\"", "--label"]);
    shell.fails("train m clean.csv --label class", &["no column \"class\"", "\"city\""]);
}

#[test]
fn joined_files_may_each_have_a_byte_order_mark_and_errors_name_a_rows_first_line() {
    let shell = Shell::new();
    for part in [
        "\u{feff}colour,label\nred,no\nblue,yes\n",
        "\u{feff}\"colour\",\"label\"\nred,no\nblue,yes\n",
        "\u{feff}{\"x\":1,\"label\":\"no\"}\n{\"x\":2,\"label\":\"yes\"}\n",
    ] {
        shell.write("joined", part.repeat(3));
        assert_eq!(shell.json("train m joined")["job"]["rows"], 6, "{part}");
        shell.run("models delete m");
    }

    shell.write("long.csv", "x,note,label\n1,a,no\n2,b,yes\n3,c,no\nten,\"one\ntwo\nthree\",yes\n");
    shell.fails("train m long.csv", &["line 5,", "ten"]);
}
