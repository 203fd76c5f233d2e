//! Every kind of version, crossed with every kind of stream that it might go on to learn.
//!
//! A new kind of version belongs in `versions.rs`, and is then tried on all the streams.

mod versions;
mod world;

use serde_json::{Value, json};
use versions::{Version, versions};
use world::{Change, Task, World, true_weights};

use crate::harness::*;

const STREAM_ROWS: usize = 6000;
const UNSEEN_ROWS: usize = 5000;

/// How a model does on unseen rows. What its task does not have is 0.
#[derive(Clone, Copy, Debug)]
struct Figures {
    accuracy: f64,
    rare_recall: f64,
    log_loss: f64,
    rmse: f64,
}

impl Figures {
    fn of(server: &Server, model: &str, unseen: &[Sample]) -> Self {
        let metrics = server.measure(model, unseen);
        let figure = |value: &Value| value.as_f64().unwrap_or(0.0);
        let rare = items(&metrics["classes"]).iter().find(|class| class["label"] == "rare");
        Self {
            accuracy: figure(&metrics["accuracy"]),
            rare_recall: rare.map_or(0.0, |class| figure(&class["recall"])),
            log_loss: figure(&metrics["logLoss"]),
            rmse: figure(&metrics["rmse"]),
        }
    }

    /// `noise` is how many times the usual allowance to make. That is about how far two jobs on
    /// different rows of one world are apart.
    fn is_no_worse_than(self, other: Self, noise: f64) -> bool {
        self.accuracy >= other.accuracy - noise * 0.015
            && self.rare_recall >= other.rare_recall - noise * 0.05
            && self.log_loss <= other.log_loss + noise * 0.01
            && self.rmse <= other.rmse * (1.0 + noise * 0.02)
    }
}

/// Runs a trial of each version of each task, and fails with all that it complains of.
fn for_each_version(trial: impl Fn(&Server, Task, &Version) -> Vec<String>) {
    let server = Server::start();
    let mut complaints = Vec::new();
    for task in [Task::TwoClasses, Task::ThreeClasses, Task::Regression] {
        let versions = versions(&server, task);
        assert!(versions.len() > 15);
        for version in versions {
            let named = |complaint| format!("{task:?}, {}: {complaint}", version.name);
            complaints.extend(trial(&server, task, &version).into_iter().map(named));
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn a_steady_stream_never_makes_a_version_worse() {
    for_each_version(|server, task, version| {
        let mut world = World::new(task, 2);
        let unseen = world.rows(UNSEEN_ROWS);
        let model = version.serve_afresh(server);
        let mut before = Figures::of(server, &model, &unseen);
        if !version.favours_rare_class() {
            // Recall beyond that of the world's own weights is a fault that learning should cure.
            let ideal = server.empty_model();
            server.call("SetWeights", merged(true_weights(task, 1.0), json!({"model": ideal})));
            let ideal_recall = Figures::of(server, &ideal, &unseen).rare_recall;
            before.rare_recall = before.rare_recall.min(ideal_recall);
        }
        let mut complaints = Vec::new();
        // A model that has only ever learned row by row still wavers, so only its end counts.
        let stages: &[usize] = if version.began_empty() { &[] } else { &[1, 30, 500] };
        for &rows in stages.iter().chain(&[3 * STREAM_ROWS]) {
            server.teach(&model, &world.rows(rows));
            let after = Figures::of(server, &model, &unseen);
            if !after.is_no_worse_than(before, 1.0) {
                complaints.push(format!("{before:.3?} became {after:.3?} after {rows} more rows"));
            }
        }
        complaints
    });
}

/// The figures after a stream, on rows like its last ones.
fn outcome(server: &Server, task: Task, version: &Version, change: Change) -> Figures {
    let mut world = World::new(task, 3);
    let model = version.serve_afresh(server);
    server.teach(&model, &world.changing(change, STREAM_ROWS));
    Figures::of(server, &model, &world.rows(UNSEEN_ROWS))
}

fn assert_each_ends_as_a_steady_stream_does(changes: &[Change], noise: f64) {
    for_each_version(|server, task, version| {
        let steady = outcome(server, task, version, Change::None);
        let mut complaints = Vec::new();
        for &change in changes {
            let figures = outcome(server, task, version, change);
            if !figures.is_no_worse_than(steady, noise) {
                complaints.push(format!("{change:?} ends in {figures:.3?}, not {steady:.3?}"));
            }
        }
        complaints
    });
}

#[test]
fn one_wild_row_at_any_place_does_no_lasting_harm() {
    let places = [0, 2, 50, STREAM_ROWS - 1];
    assert_each_ends_as_a_steady_stream_does(&places.map(|place| Change::WildRow { place }), 1.0);
}

#[test]
fn a_column_that_grows_or_shifts_is_followed() {
    // A weight that is learning its new place stays noisier for a while.
    assert_each_ends_as_a_steady_stream_does(&[Change::GrowingColumn, Change::ShiftedColumn], 3.0);
}

#[test]
fn a_new_class_is_learned_and_the_others_are_kept() {
    for_each_version(|server, task, version| {
        if task == Task::Regression {
            return Vec::new();
        }
        let steady = outcome(server, task, version, Change::None);
        let mut world = World::new(task, 3);
        let model = version.serve_afresh(server);
        server.teach(&model, &world.changing(Change::NewClass, STREAM_ROWS));
        let is_new = |row: &Sample| row.truth == Truth::Label("new".into());
        let (new, old): (Vec<_>, Vec<_>) = world.rows(UNSEEN_ROWS).into_iter().partition(is_new);
        let recall = Figures::of(server, &model, &new).accuracy;
        let figures = Figures::of(server, &model, &old);
        if recall > 0.9 && figures.is_no_worse_than(steady, 2.0) {
            return Vec::new();
        }
        vec![format!("it finds {recall:.3} of them, and has {figures:.3?}, not {steady:.3?}")]
    });
}
