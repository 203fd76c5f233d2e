//! Made-up rows, loose and in bulk.

use perceptd::proto as pb;
use prost::Message;
use rand_pcg::Pcg64;
use rand_pcg::rand_core::Rng;
use serde_json::{Value, json};

use super::rpc;

pub struct Random(Pcg64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Pcg64::new(seed.into(), 0))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.0.next_u64() % bound as u64) as usize
    }

    /// Between −1 and 1.
    pub fn signed(&mut self) -> f64 {
        self.below(2_000_001) as f64 / 1e6 - 1.0
    }

    /// With mean 0 and deviation 1.
    pub fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.signed()).sum::<f64>() / 2.0
    }

    /// A position, drawn from the softmax of some logits.
    pub fn choose(&mut self, logits: &[f64]) -> usize {
        let mut left = self.signed().abs() * logits.iter().map(|logit| logit.exp()).sum::<f64>();
        let is_reached = |logit: &f64| {
            left -= logit.exp();
            left <= 0.0
        };
        logits.iter().position(is_reached).unwrap_or(0)
    }

    pub fn vector(&mut self, width: usize) -> Vec<f64> {
        (0..width).map(|_| self.signed()).collect()
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Rows of two classes that a plane separates with room to spare.
pub fn separable(seed: u64, rows: usize, width: usize) -> Vec<Value> {
    let mut random = Random::new(seed);
    let normal = random.vector(width);
    let length = dot(&normal, &normal).sqrt();
    let mut row = |wanted: f64| loop {
        let values = random.vector(width);
        if wanted * (dot(&normal, &values) / length - 0.1) > 0.1 {
            break json!({"values": values, "label": if wanted > 0.0 { "yes" } else { "no" }});
        }
    };
    (0..rows).map(|at| row(if at % 2 == 0 { 1.0 } else { -1.0 })).collect()
}

/// Rows scattered around one point for each class, sorted by class.
pub fn clusters(seed: u64, rows: usize, width: usize, classes: usize, spread: f64) -> Vec<Value> {
    let mut random = Random::new(seed);
    let centres: Vec<_> = (0..classes).map(|_| random.vector(width)).collect();
    let row = |at: usize| {
        let class = at * classes / rows;
        let values: Vec<_> = centres[class].iter().map(|x| x + spread * random.signed()).collect();
        json!({"values": values, "label": format!("class {class}")})
    };
    (0..rows).map(row).collect()
}

/// Rows with a column of each kind, some missing values, and weights.
pub fn mixed(seed: u64, rows: usize) -> Vec<Value> {
    let mut random = Random::new(seed);
    let row = |at: usize| {
        let class = at % 3;
        let (label, job) =
            (["c", "a", "b"][class], ["", "clerk", "nurse", "pilot"][class + random.below(2)]);
        let words: Vec<_> = (0..4).map(|_| format!("w{}", class * 5 + random.below(12))).collect();
        let age = (random.below(10) > 0).then(|| 1e9 + 10.0 * random.signed() + class as f64);
        json!({
            "values": random.vector(3),
            "sparse": {"indices": [class + random.below(4), u64::MAX - random.below(3) as u64], "values": random.vector(2)},
            "text": words.join(" "),
            "fields": {"age": age, "job": job},
            "label": label,
            "weight": 0.5 * (1 + random.below(3)) as f64,
        })
    };
    (0..rows).map(row).collect()
}

/// Rows whose `values` lie between −1 and 1, with whatever `more` makes of those.
pub fn uniform(
    seed: u64,
    rows: usize,
    width: usize,
    mut more: impl FnMut(&[f64], &mut Random) -> Value,
) -> Vec<Value> {
    let mut random = Random::new(seed);
    let row = |_| {
        let values = random.vector(width);
        super::merged(json!({"values": values}), more(&values, &mut random))
    };
    (0..rows).map(row).collect()
}

/// The chance of "yes" in rows from [`chancy`].
pub fn chance(values: &[f64], offset: f64) -> f64 {
    1.0 / (1.0 + (values[1] - 3.0 * values[0] - offset).exp())
}

pub fn chancy(seed: u64, rows: usize, offset: f64) -> Vec<Value> {
    uniform(
        seed,
        rows,
        2,
        |x, random| json!({"label": if random.signed().abs() < chance(x, offset) { "yes" } else { "no" }}),
    )
}

pub fn packed<T: bytemuck::Pod>(numbers: &[T]) -> bytes::Bytes {
    bytemuck::cast_slice::<T, u8>(numbers).to_vec().into()
}

pub fn doubles(numbers: &[f64]) -> Option<pb::Numbers> {
    Some(pb::Numbers { encoding: Some(pb::numbers::Encoding::F64(packed(numbers))) })
}

pub fn bulk(columns: &pb::Columns) -> Value {
    rpc::to_json(
        rpc::POOL.get_message_by_name("perceptd.v1.Columns").unwrap(),
        &columns.encode_to_vec()[..],
    )
}

/// Rows from [`mixed`], as a Columns message.
pub fn mixed_in_bulk(rows: &[Value]) -> Value {
    use pb::column::Values;
    let at = |path: &'static str| rows.iter().map(move |row| row.pointer(path).unwrap());
    let flat = |path| at(path).flat_map(super::items);
    let floats = |values: &mut dyn Iterator<Item = &Value>| {
        doubles(&values.map(|value| value.as_f64().unwrap_or(f64::NAN)).collect::<Vec<_>>())
    };
    let strings = |path| pb::Strings {
        values: at(path).map(|value| value.as_str().unwrap().into()).collect(),
        ..Default::default()
    };
    let indices: Vec<_> = flat("/sparse/indices").map(|index| index.as_u64().unwrap()).collect();
    let sparse = pb::SparseVectors {
        offsets: packed(&(0..=rows.len() as u32).map(|row| 2 * row).collect::<Vec<_>>()),
        indices: Some(pb::sparse_vectors::Indices::IndicesU64(packed(&indices))),
        values: floats(&mut flat("/sparse/values")),
    };
    let columns = [
        ("text", Values::Strings(strings("/text"))),
        (
            "values",
            Values::Vectors(pb::Vectors { width: 3, numbers: floats(&mut flat("/values")) }),
        ),
        ("job", Values::Strings(strings("/fields/job"))),
        ("sparse", Values::Sparse(sparse)),
        ("age", Values::Numbers(floats(&mut at("/fields/age")).unwrap())),
    ];
    bulk(&pb::Columns {
        row_count: rows.len() as u32,
        columns: columns
            .map(|(name, values)| pb::Column { name: name.into(), values: Some(values) })
            .into(),
        labels: Some(strings("/label")),
        targets: None,
        weights: floats(&mut at("/weight")),
    })
}

pub fn truth_table(outputs: [&str; 4]) -> Vec<Value> {
    let inputs = [[0, 0], [0, 1], [1, 0], [1, 1]];
    inputs
        .iter()
        .zip(outputs)
        .map(|(values, label)| json!({"values": values, "label": label}))
        .collect()
}

pub fn and() -> Vec<Value> {
    truth_table(["0", "0", "0", "1"])
}

pub fn xor() -> Vec<Value> {
    truth_table(["0", "1", "1", "0"])
}

/// An algorithm on raw features, with more settings.
pub fn raw(algorithm: &str, more: Value) -> Value {
    super::merged(
        json!({"algorithm": format!("ALGORITHM_{algorithm}"), "features": "FEATURES_RAW"}),
        more,
    )
}

pub fn standard(algorithm: &str, more: Value) -> Value {
    super::merged(raw(algorithm, more), json!({"features": "FEATURES_STANDARD"}))
}

/// On XOR, a job that runs until it is stopped.
pub fn endless() -> Value {
    raw("PERCEPTRON", json!({"maxEpochs": u32::MAX}))
}

/// Every algorithm that the proto names.
pub fn algorithms() -> Vec<String> {
    let values = (1..).map_while(|value| pb::Algorithm::try_from(value).ok());
    values
        .map(|algorithm| algorithm.as_str_name().trim_start_matches("ALGORITHM_").into())
        .collect()
}
