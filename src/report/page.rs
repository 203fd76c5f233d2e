//! The page and its sections. The template escapes all that is put into it.

use std::time::SystemTime;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::{Spacing, lines};
use super::facts::Facts;
use super::trial::Trial;
use super::widgets::{cards, text};
use super::{classes, weights};
use crate::proto as pb;
use crate::terminal::layout::{self, count, figure, percent, word};

pub fn render(facts: &Facts, trial: Option<&Trial>) -> Markup {
    let (model, served) = (&facts.model, facts.model.serving.as_ref());
    let of_version =
        |metrics, rows: &str| Some((metrics, format!("Version {} on {rows}", served?.number)));
    let measured = trial
        .map(|trial| (&trial.live, format!("On {}", trial.file)))
        .or_else(|| of_version(served?.validation_metrics.as_ref()?, "held-out rows"))
        .or_else(|| {
            of_version(
                served?.training_metrics.as_ref()?,
                "rows that it was trained on, which flatter it",
            )
        });
    let by_class = measured.as_ref().filter(|(metrics, _)| !metrics.classes.is_empty());
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (model.name) " · perceptd" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { (text(&model.name)) }
                    p { (summary(facts)) }
                    @if let Some(live) = &model.live {
                        p { "It has learned " (count(live.learned_rows, "row")) " while serving"
                            @if let Some(recent) = live.recent.filter(|recent| recent.rows > 0) { ". Lately: " (layout::running(recent)) } "." }
                    }
                }
                @if let Some((metrics, source)) = &measured { (section("results", "Results", source, results(metrics))) }
                @if let Some(regions) = trial.and_then(|trial| trial.regions.as_ref()) {
                    (section("regions", "Decision regions", "The background is the model's answer, and each point a row of the file", regions.draw(facts.labels())))
                }
                @if let Some((metrics, source)) = by_class {
                    (section("confusion", "Confusion matrix", source, classes::confusion(metrics)))
                    (section("classes", "Classes", source, classes::table(metrics)))
                }
                @if facts.strongest.iter().any(|class| !class.weights.is_empty()) {
                    (section("features", "Strongest features", if facts.curves.is_empty() { "By their weights, after any scaling" } else { "By their weights, apart from the numbers that have curves" }, weights::strongest(facts)))
                }
                @if !facts.curves.is_empty() {
                    (section("curves", "Learned curves", "What each number does by itself, around its own average and apart from any pairs or conditions", weights::curves(facts)))
                }
                @if !facts.versions.is_empty() { (section("versions", "Versions", "The newest first", versions(facts, trial))) }
                @if !facts.jobs.is_empty() {
                    (section("training", "Training", "The newest jobs first", html! { @for (job, epochs) in &facts.jobs { (training(job, epochs, facts.model.labels.len())) } }))
                }
                footer { "Made by perceptd " (env!("CARGO_PKG_VERSION")) " on " (minute(Some(SystemTime::now().into()))) }
            }
        }
    }
}

fn section(id: &str, title: &str, hint: &str, content: Markup) -> Markup {
    html! { section id=(id) { h2 { (title) } p.hint { (hint) "." } div.scroll { (content) } } }
}

fn minute(time: Option<prost_types::Timestamp>) -> String {
    format!("{:.16} UTC", layout::time(time).replace('T', " "))
}

fn summary(facts: &Facts) -> String {
    let Some(shape) = facts.shape() else { return "It has no version to serve yet.".into() };
    let task = match shape.labels.len() {
        0 => "predicts a number".into(),
        classes => format!("tells {classes} classes apart"),
    };
    let (columns, features) =
        (count(shape.columns.len(), "column"), count(shape.feature_count, "feature"));
    format!("A linear model that {task}, from {columns} read as {features}.")
}

fn results(metrics: &pb::Metrics) -> Markup {
    html! {
        dl { @for (name, value) in layout::figures(metrics) { div { dt { (name) } dd { (value) } } } }
        @for note in &metrics.notes { p.note { (note) } }
    }
}

fn versions(facts: &Facts, trial: Option<&Trial>) -> Markup {
    let headline = |metrics: Option<&pb::Metrics>| {
        metrics
            .and_then(|metrics| metrics.accuracy.map(percent).or(metrics.rmse.map(figure)))
            .unwrap_or("–".into())
    };
    let measure = if facts.model.task() == pb::Task::Regression { "RMSE" } else { "Accuracy" };
    let row = |name: &str, cell: &dyn Fn(usize, &pb::Version) -> String| {
        html! {
            tr { th { (name) } @for (at, version) in facts.versions.iter().enumerate() { td { (cell(at, version)) } } }
        }
    };
    html! {
        table.versions {
            tr {
                th {}
                @for version in &facts.versions {
                    th { "Version " (version.number) @if facts.model.serving_version == Some(version.number) { " " mark { "served" } } }
                }
            }
            (row("Made", &|_, version| minute(version.create_time)))
            (row("Algorithm", &|_, version| version.spec.as_ref().map_or("given weights".into(), |spec| word(spec.algorithm()))))
            (row("Features", &|_, version| layout::features(version)))
            (row(&format!("{measure} in training"), &|_, version| headline(version.training_metrics.as_ref())))
            (row(&format!("{measure}, held out"), &|_, version| headline(version.validation_metrics.as_ref())))
            @if let Some(trial) = trial { (row(&format!("{measure} on {}", trial.file), &|at, _| headline(trial.versions[at].as_ref()))) }
        }
    }
}

fn training(job: &pb::Job, epochs: &[pb::Epoch], classes: usize) -> Markup {
    let chart = |name: &str,
                 shade: usize,
                 spacing: Spacing,
                 figure: fn(&pb::Epoch) -> Option<f64>| {
        let points = epochs.iter().filter_map(|epoch| Some((epoch.number.into(), figure(epoch)?)));
        let points: Vec<(f64, f64)> =
            points.filter(|(_, value): &(f64, f64)| value.is_finite()).collect();
        let (least, most) = points.iter().fold((f64::MAX, 0.0), |(least, most), &(_, value)| {
            (value.min(least), value.max(most))
        });
        let spacing =
            if least > 0.0 && most > 100.0 * least { Spacing::Logarithmic } else { spacing };
        (!points.is_empty())
            .then(|| lines(["epoch", name], [Spacing::Whole, spacing], &[(shade, points)]))
    };
    let charts = [
        chart("loss", 0, Spacing::Even, |epoch| epoch.loss),
        chart(
            if classes > 2 { "mistakes, summed over classes" } else { "mistakes" },
            1,
            Spacing::Whole,
            |epoch| epoch.mistakes.map(|mistakes| mistakes as f64),
        ),
        chart("held-out figure", 2, Spacing::Even, |epoch| epoch.validation),
    ];
    let spec = job.spec.clone().unwrap_or_default();
    html! {
        article {
            h3 {
                @match job.version { Some(number) => { "Version " (number) }, None => { mark.failed { (word(job.state())) } } }
                " · " @if spec.algorithm() == pb::Algorithm::Unspecified { "auto" } @else { (word(spec.algorithm())) }
                @if spec.features() != pb::Features::Unspecified { ", " (word(spec.features())) " features" }
                @if let Some(rate) = spec.learning_rate { ", learning rate " (rate) }
            }
            p.hint { (count(job.rows, "row")) @if !job.message.is_empty() { "; " (job.message) } "." }
            (cards(charts.into_iter().flatten().collect(), 3))
        }
    }
}
