//! Results, laid out for people.

use std::borrow::Cow;

use comfy_table::{Table, presets};

use super::console::note;
use crate::error::{list, list_quoted, quote};
use crate::proto as pb;

/// Columns of text, with users' control characters made harmless.
pub fn table<Row: IntoIterator<Item = impl AsRef<str>>>(
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        table.add_row(row.into_iter().map(|cell| printable(cell.as_ref()).into_owned()));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(char::is_control) {
        text.escape_debug().to_string().into()
    } else {
        text.into()
    }
}

/// "perceptron" for ALGORITHM_PERCEPTRON.
pub fn word(value: impl std::fmt::Debug) -> String {
    let mut word = String::new();
    for letter in format!("{value:?}").chars() {
        word.extend((letter.is_uppercase() && !word.is_empty()).then_some('-'));
        word.push(letter.to_ascii_lowercase());
    }
    word
}

/// "1 row" or "2 rows".
pub fn count(count: impl TryInto<u64>, thing: &str) -> String {
    match count.try_into().unwrap_or_default() {
        1 => format!("1 {thing}"),
        count => format!("{count} {thing}s"),
    }
}

pub fn time(time: Option<prost_types::Timestamp>) -> String {
    time.map(|time| prost_types::Timestamp { nanos: 0, ..time }.to_string()).unwrap_or_default()
}

pub fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// Five significant digits.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e9 => format!("{value:.*}", (4.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.4e}"),
    }
}

/// The one figure that sums up some metrics.
pub fn headline(metrics: &pb::Metrics) -> String {
    let figure = match (metrics.accuracy, metrics.rmse) {
        (Some(accuracy), _) => format!("accuracy {}", percent(accuracy)),
        (_, Some(rmse)) => format!("RMSE {}", figure(rmse)),
        _ => "no figure".into(),
    };
    format!("{figure} on {}", count(metrics.rows, "row"))
}

pub fn running(pb::RunningMetrics { rows, accuracy, rmse }: pb::RunningMetrics) -> String {
    headline(&pb::Metrics { rows, accuracy, rmse, ..Default::default() })
        + ", each predicted before it was learned"
}

/// Those that apply, by name.
pub fn figures(metrics: &pb::Metrics) -> impl Iterator<Item = (String, String)> {
    let figures = [
        ("rows", Some(metrics.rows.to_string())),
        ("accuracy", metrics.accuracy.map(percent)),
        ("majority baseline", metrics.majority_baseline.map(percent)),
        ("AUC", metrics.auc.map(figure)),
        ("log loss", metrics.log_loss.map(figure)),
        ("RMSE", metrics.rmse.map(figure)),
        ("MAE", metrics.mae.map(figure)),
        ("R²", metrics.r2.map(figure)),
    ];
    let of_classes = metrics.classes.iter().rev().map(|class| {
        let name = format!("average precision of {}", quote(&class.label));
        let is_positive = metrics.positive_label.as_ref() == Some(&class.label);
        let value = if is_positive { metrics.average_precision } else { class.average_precision };
        (name, value.map(figure))
    });
    let figures = figures.into_iter().map(|(name, value)| (name.into(), value));
    figures.chain(of_classes).filter_map(|(name, value)| Some((name, value?)))
}

pub fn metrics(metrics: &pb::Metrics) -> String {
    let overall = table(figures(metrics).map(|(name, value)| [name, value]));
    if metrics.classes.is_empty() {
        return overall;
    }
    let share = |share: Option<f64>| share.map_or("-".into(), percent);
    let classes = metrics.classes.iter().map(|class| {
        [
            class.label.clone(),
            class.rows().to_string(),
            share(class.precision),
            share(class.recall),
            share(class.f1),
        ]
    });
    let header = ["label", "rows", "precision", "recall", "F1"].map(String::from);
    format!("{overall}\n\n{}", table([header].into_iter().chain(classes)))
}

/// How many features a version has, and of what kinds.
pub fn features(version: &pb::Version) -> String {
    let Some(spec) = &version.spec else { return version.feature_count.to_string() };
    let mut kinds = vec![word(spec.features())];
    kinds.extend(spec.ngrams().then(|| "n-grams".into()));
    kinds.extend((spec.bins() > 0).then(|| format!("up to {} bins", spec.bins())));
    kinds.extend((!spec.pairs.is_empty()).then(|| count(spec.pairs.len(), "pair")));
    kinds.extend(
        (spec.conditions() > 0)
            .then(|| format!("conditions from {}", count(spec.conditions(), "round"))),
    );
    format!("{} ({})", version.feature_count, kinds.join(", "))
}

/// What a version is, as rows of a table.
pub fn version(version: &pb::Version) -> Vec<[String; 2]> {
    let mut rows = vec![("version", version.number.to_string())];
    rows.extend(version.spec.iter().map(|spec| ("algorithm", word(spec.algorithm()))));
    let losses = version.spec.iter().map(|spec| spec.loss());
    rows.extend(losses.filter(|&loss| loss > pb::Loss::Squared).map(|loss| ("loss", word(loss))));
    rows.push(("features", features(version)));
    if !version.labels.is_empty() {
        rows.push(("labels", list_quoted(&version.labels)));
    }
    rows.extend(version.training_metrics.iter().map(|metrics| ("training", headline(metrics))));
    rows.extend(version.validation_metrics.iter().map(|metrics| ("held out", headline(metrics))));
    rows.into_iter().map(|(name, value)| [name.into(), value]).collect()
}

pub fn note_missing(missing: &[pb::MissingCount]) {
    if !missing.is_empty() {
        let counts =
            missing.iter().map(|count| format!("{} in {}", count.values, quote(&count.column)));
        note(format_args!("missing values: {}", list(counts)));
    }
}
