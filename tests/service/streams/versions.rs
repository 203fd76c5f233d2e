//! Every way of coming by a model that can then learn.

use serde_json::{Value, json};

use super::world::{Task, World, true_weights};
use crate::harness::*;

const TRAINING_ROWS: usize = 3000;

pub struct Version {
    pub name: String,
    model: String,
    /// A model that began empty has none.
    number: Option<u32>,
    task: Task,
}

impl Version {
    pub fn began_empty(&self) -> bool {
        self.name.contains("empty")
    }

    pub fn favours_rare_class(&self) -> bool {
        let fields = ["balanceClasses", "classWeights", "threshold", "scoreThreshold"];
        fields.iter().any(|field| self.name.contains(field))
    }

    /// A model that serves it, and has learned nothing since.
    pub fn serve_afresh(&self, server: &Server) -> String {
        let Some(number) = self.number else {
            let model = server.empty_model();
            server.teach(&model, &World::new(self.task, 1).rows(40));
            return model;
        };
        server.call("SetServingVersion", json!({"model": self.model, "version": number}));
        self.model.clone()
    }
}

fn specs(task: Task) -> Vec<Value> {
    let mut specs = Vec::new();
    for algorithm in algorithms() {
        let regresses =
            ["ADALINE", "PASSIVE_AGGRESSIVE", "RIDGE", "SGD", "AUTO"].contains(&&*algorithm);
        if regresses || task != Task::Regression {
            let is_solver = ["LOGISTIC", "SVM", "RIDGE", "AUTO"].contains(&&*algorithm);
            specs.push(standard(
                &algorithm,
                if is_solver { json!({}) } else { json!({"maxEpochs": 40}) },
            ));
        }
    }
    let pairs = json!([{"first": "age", "second": "job"}]);
    specs.extend([
        json!({}),
        json!({"conditions": 16}),
        standard("SGD", json!({"conditions": 8, "maxEpochs": 10})),
        raw("RIDGE", json!({})),
        standard("RIDGE", json!({"bins": 16, "ngrams": true, "pairs": pairs, "l2": 30})),
        standard("SGD", json!({"validationFraction": 0.2})),
        standard("SGD", json!({"initialVersion": 1, "maxEpochs": 10})),
        json!({"algorithm": "ALGORITHM_SGD", "initialVersion": 1, "keepFeatures": true, "maxEpochs": 10}),
    ]);
    if task != Task::Regression {
        specs.extend([
            raw("LOGISTIC", json!({})),
            standard("LOGISTIC", json!({"oneVsRest": true})),
            standard("PERCEPTRON", json!({"validationFraction": 0.2})),
            standard("SVM", json!({"l2": 3000, "validationFraction": 0.2})),
            json!({"balanceClasses": true}),
            standard("LOGISTIC", json!({"balanceClasses": true})),
            standard("SVM", json!({"classWeights": {"rare": 5}})),
            standard("PERCEPTRON", json!({"balanceClasses": true, "maxEpochs": 40})),
        ]);
    }
    if task != Task::ThreeClasses {
        specs.push(json!({"conditions": 16, "monotone": {"age": "DIRECTION_UP"}}));
    }
    if task == Task::Regression {
        specs.push(standard("RIDGE", json!({"loss": "LOSS_HUBER"})));
    }
    if task == Task::TwoClasses {
        specs.extend([
            json!({"threshold": 0.2}),
            standard("LOGISTIC", json!({"threshold": 0.7, "classWeights": {"rare": 3}})),
            standard("SVM", json!({"scoreThreshold": -0.4})),
        ]);
    }
    specs
}

pub fn versions(server: &Server, task: Task) -> Vec<Version> {
    let mut versions =
        vec![Version { name: "empty".into(), model: String::new(), number: None, task }];
    let mut add = |name: String, model: &str| {
        let number = server.model(model)["servingVersion"].as_u64().map(|number| number as u32);
        versions.push(Version { name, model: model.into(), number, task });
    };
    let mut world = World::new(task, 1);
    let rows = world.rows(TRAINING_ROWS);
    let model = server.empty_model();
    server.upload(&model, &rows);
    for spec in specs(task) {
        server.train(&model, spec.clone());
        add(spec.to_string(), &model);
    }

    let scales: &[f64] = if task == Task::Regression { &[1.0] } else { &[1.0, 0.001, 1000.0] };
    for &scale in scales {
        server.call("SetWeights", merged(true_weights(task, scale), json!({"model": model})));
        add(format!("the true weights × {scale}"), &model);
    }

    let weighted: Vec<_> = rows.iter().map(|row| Sample { weight: 0.01, ..row.clone() }).collect();
    add("light rows".into(), &server.trained_on(&weighted, json!({})));

    let parts = server.trained_on(&rows, standard("SGD", json!({"maxEpochs": 10})));
    for seed in [1, 2] {
        let spec = json!({"algorithm": "ALGORITHM_SGD", "initialVersion": 1, "keepFeatures": true});
        server.train(&parts, merged(spec, json!({"maxEpochs": 5, "seed": seed})));
    }
    server
        .call("MergeVersions", json!({"model": parts, "parts": [{"version": 2}, {"version": 3}]}));
    add("merged".into(), &parts);

    let taught = server.empty_model();
    for (name, source) in [("a version", &parts), ("a model that began empty", &taught)] {
        server.teach(source, &world.rows(TRAINING_ROWS));
        let copy = server.empty_model();
        server.try_stream("ImportModel", server.export(json!({"model": source}), &copy)).unwrap();
        add(format!("imported from {name} that had learned"), &copy);
    }
    versions
}
