//! Values that are spelt differently, were never seen, lie far out, or are dates and codes.

use serde_json::{Value, json};

use crate::harness::*;

const TOWNS: [(&str, f64); 3] = [("Leeds", 0.0), ("York", 300.0), ("Bath", 900.0)];

fn flat(area: f64, town: &str) -> Value {
    json!({"fields": {"area": area, "town": town}})
}

fn rents(rows: usize) -> Vec<Value> {
    let mut random = Random::new(1);
    let row = |nth: usize| {
        let (area, (town, extra)) = (30.0 + random.below(111) as f64, TOWNS[nth % 3]);
        merged(flat(area, town), json!({"target": 8.0 * area + extra + 20.0 * random.normal()}))
    };
    (0..rows).map(row).collect()
}

fn trained(server: &Server, rows: Vec<Value>, spec: Value) -> String {
    let model = server.model_with(rows);
    server.train(&model, spec);
    model
}

fn values(server: &Server, model: &str, rows: impl Into<Value>) -> Vec<f64> {
    numbers(&server.predict(model, rows)["values"])
}

#[test]
fn spellings_are_one_value_and_strangers_are_tamed_and_reported() {
    let mut server = Server::start();
    let mut rows = rents(300);
    rows.iter_mut().skip(2).step_by(9).for_each(|row| row["fields"]["town"] = json!("BATH "));
    let paired = json!({"pairs": [{"first": "area", "second": "town"}]});
    let asked = [
        flat(50.0, "Bath"),
        flat(50.0, "bath"),
        flat(50.0, "Ｂａｔｈ"),
        flat(50.0, "Paris"),
        flat(5e5, "Bath"),
        flat(50.0, ""),
    ];

    for spec in [json!({}), paired] {
        let model = trained(&server, rows.clone(), spec);
        let reply = server.predict(&model, asked.clone());

        let found = numbers(&reply["values"]);
        assert_close(&found[..4], &[1300.0, 1300.0, 1300.0, 800.0], 0.03);
        assert_eq!([found[1], found[2], found[5]], [found[0], found[0], found[3]]);
        assert!((2000.0..2600.0).contains(&found[4]), "{}", found[4]);
        assert_eq!(
            reply["unseen"],
            json!([{"column": "town", "rows": 1, "example": "Paris", "firstRow": 4}])
        );
        assert_eq!(
            reply["outOfRange"],
            json!([{"column": "area", "rows": 1, "example": "500000", "firstRow": 5}])
        );
        server.try_stream("ImportModel", server.export(json!({"model": model}), "copy")).unwrap();
        server.restart();
        assert_eq!(values(&server, "copy", asked.clone()), found);
    }
}

#[test]
fn spellings_stay_apart_if_they_mean_something_or_are_declared_exact() {
    let server = Server::start();
    let row = |unit: &str, target: f64| json!({"fields": {"unit": unit}, "target": target});
    let mut random = Random::new(2);
    let mut rows =
        |gap: f64| {
            Vec::from_iter((0..60).map(|nth| {
                row(["mW", "MW", "kW"][nth % 3], gap * (nth % 3) as f64 + random.normal())
            }))
        };
    let features = |model: String| server.model(&model)["serving"]["featureCount"].take();

    assert_eq!(features(trained(&server, rows(0.0), standard("RIDGE", json!({})))), 2);
    assert_eq!(features(trained(&server, rows(9.0), standard("RIDGE", json!({})))), 3);
    let exact = trained(&server, rows(0.0), standard("RIDGE", json!({"exactColumns": ["unit"]})));
    assert_eq!(server.predict(&exact, [row("KW", 0.0)])["unseen"][0]["example"], "KW");
    assert_eq!(features(exact), 3);
}

#[test]
fn a_wild_number_or_target_in_training_does_little_harm() {
    let server = Server::start();
    for (member, value) in [("/fields/area", 8000.0), ("/target", 120_000.0)] {
        let mut rows = rents(300);
        *rows[7].pointer_mut(member).unwrap() = json!(value);

        let model = trained(&server, rows, json!({}));

        let rmse = number(&server.metrics(&model, &rents(600)[300..])["rmse"]);
        assert!(rmse < 35.0, "{member}: {rmse}");
    }
}

#[test]
fn learn_widens_the_range_for_many_rows_but_not_for_one_and_adds_a_category_from_the_average() {
    let server = Server::start();
    let model = trained(&server, rents(300), json!({}));
    let large = |area: f64| merged(flat(area, "Leeds"), json!({"target": 8.0 * area}));
    let is_in_range =
        |area| server.predict(&model, [flat(area, "Leeds")]).get("outOfRange").is_none();

    let reply =
        server.learn(&model, [merged(flat(50.0, "Paris"), json!({"target": 800})), large(400.0)]);
    assert_eq!(
        (&reply["unseen"][0]["firstRow"], &reply["outOfRange"][0]["firstRow"]),
        (&json!(1), &json!(2))
    );
    assert_close(&values(&server, &model, [flat(50.0, "PARIS")]), &[800.0], 0.1);
    assert!(!is_in_range(400.0));

    server.learn(&model, Vec::from_iter((0..300).map(|nth| large(300.0 + f64::from(nth % 100)))));
    assert!(is_in_range(400.0) && !is_in_range(5e5));
    assert_close(&values(&server, &model, [flat(350.0, "Leeds")]), &[2800.0], 0.05);
}

fn sales(days: std::ops::Range<i64>, write: impl Fn(jiff::civil::Date) -> Value) -> Vec<Value> {
    let mut random = Random::new(days.start as u64);
    let row = |nth: i64| {
        let (day, shop) = (nth / 5, nth % 5);
        let date = jiff::civil::date(2022, 1, 1) + jiff::Span::new().days(day);
        let weekend = if date.weekday().to_monday_one_offset() > 5 { 60.0 } else { 0.0 };
        let target =
            100.0 + 10.0 * shop as f64 + weekend + 0.1 * day as f64 + 5.0 * random.normal();
        json!({"fields": {"date": write(date), "shop": shop}, "target": target})
    };
    (5 * days.start..5 * days.end).map(row).collect()
}

#[test]
fn dates_in_any_spelling_give_a_trend_and_a_calendar() {
    let server = Server::start();
    for format in ["%Y-%m-%d", "%d/%m/%Y", "%-m/%-d/%y", "%d %b %Y", "epoch", "serial"] {
        let write = |date: jiff::civil::Date| match format {
            "epoch" => json!(date.duration_since(jiff::civil::date(1970, 1, 1)).as_millis() as f64),
            "serial" => json!((date - jiff::civil::date(1899, 12, 30)).get_days()),
            _ => json!(date.strftime(format).to_string()),
        };
        let mut rows = sales(0..400, write);
        if format == "%Y-%m-%d" {
            rows[9]["fields"]["date"] = json!("1900-01-01");
        }
        let model = trained(&server, rows, json!({}));

        let rmse = number(&server.metrics(&model, sales(400..456, write))["rmse"]);
        assert!(rmse < 8.0, "{format}: {rmse}");
        let features =
            server.call("GetWeights", json!({"model": model, "top": 3}))["features"].to_string();
        assert_mentions(&features, &["date: weekday = Saturday"]);
    }
}

#[test]
fn an_order_of_day_and_month_that_nothing_settles_is_asked_for() {
    let server = Server::start();
    let write = |date: jiff::civil::Date| json!(date.strftime("%d/%m/%Y").to_string());
    let model = server.model_with(sales(0..12, write));

    assert_mentions(server.run(&model, json!({})).message(), &["\"date\"", "day_first"]);

    server.train(&model, json!({"dayFirst": true}));
    server.train(&model, json!({}));
    let reply = server.predict(&model, [json!({"fields": {"date": "01/25/2022", "shop": 1}})]);
    assert_eq!(reply["unseen"][0]["example"], "01/25/2022");
}

#[test]
fn numbers_that_are_codes_become_categories() {
    let (server, mut random) = (Server::start(), Random::new(3));
    let zones =
        Vec::from_iter((0..400).map(|_| (1000 + random.below(98_000), 300.0 * random.normal())));
    let row = |_| {
        let ((zip, extra), area) = (zones[random.below(400)], 30 + random.below(111));
        json!({"fields": {"zip": zip, "area": area}, "target": extra + 8.0 * area as f64 + 30.0 * random.normal()})
    };
    let rows = Vec::from_iter((0..5000).map(row));

    let model = trained(&server, rows[..4000].into(), json!({}));

    assert!(number(&server.metrics(&model, &rows[4000..])["rmse"]) < 40.0);
    assert_eq!(server.model(&model)["serving"]["spec"]["categoryColumns"], json!(["zip"]));
}

#[test]
fn a_rare_class_gets_its_own_average_precision() {
    let (server, mut random) = (Server::start(), Random::new(4));
    let row = |nth: usize| {
        let (label, shift) = if nth.is_multiple_of(50) { ("fraud", 1.0) } else { ("ok", 0.0) };
        json!({"values": [shift + random.normal()], "label": label})
    };
    let rows = Vec::from_iter((0..2000).map(row));
    let [usual, chosen] = [json!({}), json!({"positiveLabel": "fraud"})].map(|spec| {
        server.metrics(&trained(&server, rows.clone(), standard("LOGISTIC", spec)), rows.clone())
    });

    let figure =
        format!("\"fraud\" has an average precision of {:.3}", number(&chosen["averagePrecision"]));
    assert!(items(&usual["notes"]).iter().any(|note| note.as_str().unwrap().contains(&figure)));
}

#[test]
fn rare_large_targets_that_an_input_explains_are_learned() {
    let (server, mut random) = (Server::start(), Random::new(5));
    let row = |nth: usize| {
        let (size, target) = if nth % 250 == 7 { ("big", 1000.0) } else { ("small", 10.0) };
        json!({"fields": {"size": size, "x": random.normal()}, "target": target + random.normal()})
    };
    let model = trained(&server, (0..2000).map(row).collect(), json!({}));

    assert_close(
        &values(&server, &model, [json!({"fields": {"size": "big", "x": 0}})]),
        &[1000.0],
        0.02,
    );
}

#[test]
fn what_only_resembles_a_date_stays_a_category_and_two_orders_are_refused() {
    let server = Server::start();
    let day = |nth: i64, format| {
        (jiff::civil::date(2022, 1, 1) + jiff::Span::new().days(nth)).strftime(format).to_string()
    };
    let rows = |fields: &dyn Fn(i64) -> Value| {
        Vec::from_iter((0..90).map(|nth| json!({"fields": fields(nth), "target": nth})))
    };
    let lookalikes = rows(&|nth| {
        let slot = format!("08:00-{}:00", 10 + nth % 8);
        json!({"slot": slot, "minute": format!("09:{:02}", nth % 30), "year first": day(nth % 45, "%y/%m/%d")})
    });
    let spec = &server.model(&trained(&server, lookalikes, json!({})))["serving"]["spec"];
    assert!(items(&spec["dateColumns"]).is_empty(), "{spec}");

    let both = server
        .model_with(rows(&|nth| json!({"eu": day(nth, "%d/%m/%Y"), "us": day(nth, "%m/%d/%Y")})));
    assert_mentions(server.run(&both, json!({})).message(), &["another order"]);
}

#[test]
fn a_version_without_an_order_of_day_and_month_takes_that_of_the_rows_or_asks() {
    let server = Server::start();
    let written = |days, format: &'static str| {
        sales(days, |date: jiff::civil::Date| json!(date.strftime(format).to_string()))
    };
    let model = trained(&server, written(0..400, "%Y-%m-%d"), json!({}));
    let predict = |rows| server.call("Predict", json!({"model": model, "rows": rows}));
    let expected = predict(written(400..440, "%Y-%m-%d"));

    for format in ["%d/%m/%Y", "%-m/%-d/%Y"] {
        assert_eq!(predict(written(400..440, format)), expected, "{format}");
    }
    let serial = |date: jiff::civil::Date| {
        json!((date - jiff::civil::date(1899, 12, 30)).get_days().to_string())
    };
    assert_eq!(predict(sales(400..440, serial)), expected);
    let doubtful =
        json!({"model": model, "rows": [{"fields": {"date": "03/01/2023"}, "target": 1}]});
    for method in ["Predict", "Learn"] {
        let refusal = server.try_call(method, doubtful.clone()).unwrap_err();
        assert_mentions(refusal.message(), &["03/01/2023", "day_first"]);
    }
    let learned =
        server.call("Learn", json!({"model": model, "rows": written(400..440, "%d/%m/%Y")}));
    assert!(items(&learned["unseen"]).is_empty(), "{learned}");
}
