//! Made-up rows in their thousands, which go to the server in bulk.

use perceptd::proto as pb;
use perceptd::proto::column::Values;
use serde_json::{Value, json};

use super::{Server, bulk, doubles, packed};

#[derive(Clone, Debug, PartialEq)]
pub enum Truth {
    Label(String),
    Target(f64),
}

/// Rows that are sent together must have the same columns.
#[derive(Clone, Debug)]
pub struct Sample {
    pub numbers: Vec<(&'static str, f64)>,
    pub strings: Vec<(&'static str, String)>,
    pub values: Vec<f64>,
    pub sparse: Vec<(u64, f64)>,
    pub truth: Truth,
    pub weight: f64,
}

impl Sample {
    pub fn new(truth: Truth) -> Self {
        let (numbers, strings, values, sparse) = Default::default();
        Self { numbers, strings, values, sparse, truth, weight: 1.0 }
    }

    pub fn labelled(label: impl ToString, numbers: &[(&'static str, f64)]) -> Self {
        Self { numbers: numbers.into(), ..Self::new(Truth::Label(label.to_string())) }
    }

    pub fn aiming_at(target: f64, numbers: &[(&'static str, f64)]) -> Self {
        Self { numbers: numbers.into(), ..Self::new(Truth::Target(target)) }
    }
}

fn columns(rows: &[Sample]) -> Value {
    let strings = |values| pb::Strings { values, ..Default::default() };
    let mut columns = Vec::new();
    let mut add =
        |name: &str, values| columns.push(pb::Column { name: name.into(), values: Some(values) });
    for (nth, (name, _)) in rows[0].numbers.iter().enumerate() {
        let numbers: Vec<_> = rows.iter().map(|row| row.numbers[nth].1).collect();
        add(name, Values::Numbers(doubles(&numbers).unwrap()));
    }
    for (nth, (name, _)) in rows[0].strings.iter().enumerate() {
        add(
            name,
            Values::Strings(strings(rows.iter().map(|row| row.strings[nth].1.clone()).collect())),
        );
    }
    if let width @ 1.. = rows[0].values.len() as u32 {
        let numbers: Vec<_> = rows.iter().flat_map(|row| row.values.clone()).collect();
        add("values", Values::Vectors(pb::Vectors { width, numbers: doubles(&numbers) }));
    }
    if let length @ 1.. = rows[0].sparse.len() as u32 {
        let (indices, values): (Vec<_>, Vec<_>) =
            rows.iter().flat_map(|row| row.sparse.clone()).unzip();
        let offsets: Vec<_> = (0..=rows.len() as u32).map(|row| row * length).collect();
        let indices = Some(pb::sparse_vectors::Indices::IndicesU64(packed(&indices)));
        add(
            "sparse",
            Values::Sparse(pb::SparseVectors {
                offsets: packed(&offsets),
                indices,
                values: doubles(&values),
            }),
        );
    }
    let mut labels = Vec::new();
    let mut targets = Vec::new();
    for row in rows {
        match &row.truth {
            Truth::Label(label) => labels.push(label.clone()),
            Truth::Target(target) => targets.push(*target),
        }
    }
    bulk(&pb::Columns {
        row_count: rows.len() as u32,
        columns,
        targets: if targets.is_empty() { None } else { doubles(&targets) },
        labels: (!labels.is_empty()).then(|| strings(labels)),
        weights: doubles(&Vec::from_iter(rows.iter().map(|row| row.weight))),
    })
}

impl Server {
    #[track_caller]
    fn send(&self, rpc: &str, model: &str, rows: &[Sample]) -> Value {
        self.call(rpc, json!({"model": model, "columns": columns(rows)}))
    }

    #[track_caller]
    pub fn upload(&self, model: &str, rows: &[Sample]) {
        self.call("AddSamples", json!({"model": model, "columns": columns(rows), "commit": true}));
    }

    /// A new model, with one version.
    #[track_caller]
    pub fn trained_on(&self, rows: &[Sample], spec: Value) -> String {
        let model = self.empty_model();
        self.upload(&model, rows);
        self.train(&model, spec);
        model
    }

    /// Returns the last reply.
    #[track_caller]
    pub fn teach(&self, model: &str, rows: &[Sample]) -> Value {
        rows.chunks(20_000).map(|rows| self.send("Learn", model, rows)).last().unwrap_or_default()
    }

    #[track_caller]
    pub fn answers(&self, model: &str, rows: &[Sample]) -> Value {
        self.send("Predict", model, rows)
    }

    #[track_caller]
    pub fn measure(&self, model: &str, rows: &[Sample]) -> Value {
        self.send("Evaluate", model, rows)["metrics"].take()
    }
}
