//! Files as other programs save them are read as they were meant, or refused by name.

use crate::harness::*;

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|nth| line(nth) + "\n").collect()
}

/// What training says on standard error, and the model's columns.
fn train(contents: &str, flags: &str) -> (String, Vec<String>) {
    let shell = Shell::new();
    shell.write("file", contents);
    let (_, notes) = shell.both(format!("train m file --algorithm svm {flags}").trim());
    let columns = shell.json("models show m")["columns"].take();
    let describe = |column: &serde_json::Value| {
        let kind =
            column["kind"].as_str().unwrap().trim_start_matches("COLUMN_KIND_").to_lowercase();
        format!("{} {kind}", column["name"].as_str().unwrap())
    };
    (notes, items(&columns).iter().map(describe).collect())
}

fn label(nth: usize) -> &'static str {
    ["a", "b"][nth % 2]
}

#[test]
fn each_kind_of_table_gives_its_columns() {
    let with = |header: &str, count, line: &dyn Fn(usize) -> String| {
        format!("{header}{}", lines(count, line))
    };
    let plain = |nth: usize| format!("{nth}.5,{},{}", nth % 7, label(nth));
    let two_numbers = ["x number", "y number"];
    for (contents, expected) in [
        (
            with("\"x\",\"y\",\"size\"\n", 40, &|nth| format!("\"{nth}\",{}", plain(nth))),
            two_numbers,
        ),
        (
            with("\"x\" \"y\" \"size\"\n", 40, &|nth| {
                format!("\"{nth}\" {}", plain(nth).replace(',', " "))
            }),
            two_numbers,
        ),
        (
            with("x   y  label\n", 40, &|nth| format!("{nth:6} {:7}  {}", nth % 7, label(nth))),
            two_numbers,
        ),
        (
            with("# made by hand\nx,y,label\n", 40, &|nth| format!("{}\n# row {nth}", plain(nth))),
            two_numbers,
        ),
        (with("x,x,label\n", 40, &plain), ["x number", "x.1 number"]),
        (
            with("x,y,label\n", 40, &|nth| {
                format!("{},{nth},{}", ["0", "1", "2", "0", "3+"][nth % 5], label(nth))
            }),
            ["x string", "y number"],
        ),
        (
            with("x,y,label\n", 40, &|nth| format!("{:05},{nth},{}", nth % 9 * 9999, label(nth))),
            ["x string", "y number"],
        ),
        (
            with("x,y,label\n", 40_000, &|nth| {
                format!("{nth},{},{}", if nth < 39_000 { "" } else { "late" }, label(nth))
            }),
            ["x number", "y string"],
        ),
    ] {
        assert_eq!(train(&contents, "").1, expected, "{}", &contents[..80]);
    }
    let years = with("2019,2020,2021,2022,7\n", 40, &|nth| {
        format!("{},{},1,{nth},{}", nth * nth, nth % 3, nth % 2)
    });
    assert_eq!(train(&years.replace(",7\n", ",label2\n"), "").1[0], "2019 number");
    assert_eq!(
        train(&lines(40, |nth| format!("__label__{} hi, there {nth}", label(nth))), "").1,
        ["text string"]
    );
}

#[test]
fn rows_without_a_label_are_skipped_only_on_request() {
    let label = |nth: usize| if nth % 10 == 3 { "" } else { label(nth) };
    for contents in [
        format!("x,label\n{}", lines(40, |nth| format!("{nth},{}", label(nth)))),
        lines(40, |nth| format!("{{\"x\": {nth}, \"label\": \"{}\"}}", label(nth))),
    ] {
        let shell = Shell::new();
        shell.write("file", &contents);
        shell.fails("train m file", &["--skip-unlabelled"]);
        assert_mentions(
            &train(&contents, "--skip-unlabelled").0,
            &["skipped 4 rows", "stored 36 rows"],
        );
    }
}

#[test]
fn what_cannot_be_read_as_it_was_meant_is_refused_by_its_cause() {
    let shops = lines(30, |nth| format!("north,{nth},{}.5", 100 + nth));
    let codes = lines(400, |nth| format!("part {nth},{}", 43_905_301 + nth % 40 * 7919));
    let cases: [(Vec<u8>, &str, &str); 12] = [
        (
            format!("region,ads,sales\n{shops}合計,435,3450\n").into(),
            "",
            "line 32, rows: this is the total",
        ),
        (
            format!("temp,rentals\n{}", lines(400, |nth| format!("{nth}.5,{}", nth % 60))).into(),
            "",
            "--task",
        ),
        (format!("description,code\n{codes}").into(), "", "--task"),
        (lines(30, |nth| format!("{nth}.5 |f length:{nth} width:2")).into(), "", "Vowpal Wabbit"),
        ("@relation plants\n@attribute length numeric\n@data\n1,tall\n".into(), "", "ARFF"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1".into(), "", "workbook"),
        ("0,1 1:0.5\n1,0 2:0.5\n".into(), "", "several labels"),
        ("__label__a __label__b text\n".into(), "", "several labels"),
        ("x,label\n".into(), "", "a header but no rows"),
        ("x,label\n1,a\n2,b\ninf,a\n".into(), "", "--missing"),
        ("x,label\né,a\nè,b\nê,a\n".into(), " --encoding latin-1", "it is UTF-8"),
        (b"x,label\n\x82\xa0,a\n\x82\xff,b\n".into(), " --encoding cp932", "not Shift_JIS"),
    ];
    for (contents, flags, cause) in cases {
        let shell = Shell::new();
        shell.write("file", contents);
        shell.fails(&format!("train m file{flags}"), &[cause]);
    }
}

#[test]
fn predict_takes_other_spellings_and_names_the_line_of_a_stranger() {
    let shell = Shell::new();
    let row = |nth: usize| {
        format!(
            "{},{},{}",
            20 + nth % 50,
            ["True", "False", "False"][nth % 3],
            40 * (nth % 50) + [9000, 0, 0][nth % 3]
        )
    };
    shell.write("train", format!("age,smoker,cost\n{}", lines(150, row)));
    shell.write("new", "Age,Smoker\n40,True\n40,TRUE\n40,yes\n\n40,sometimes\n4000,false\n");
    shell.run("train m train");

    let (output, notes) = shell.both("predict m new");

    let predictions: Vec<_> = output.lines().skip(1).collect();
    assert_eq!(predictions[1..3], [predictions[0]; 2]);
    assert_mentions(&notes, &["\"sometimes\" on line 6", "out of range: \"age\" in 1 row"]);
}
