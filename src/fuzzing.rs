//! What the targets in `fuzz` call. Each reads some bytes and then uses them as the server would.

use std::path::Path;
use std::time::SystemTime;

use clap::Parser;
use futures_util::StreamExt;
use prost::Message;
use serde::de::IgnoredAny;
use uuid::Uuid;

use crate::data::{Batch, BatchBuilder, Cell, Kind, Limits, Samples, Schema, Summary, Task};
use crate::error::{Error, Result};
use crate::features::{Coverage, FeatureSpec, Level, fit_encoder};
use crate::files::{self, Expected, FileOptions, Purpose};
use crate::kernel::RowBuffer;
use crate::live::{LearnSpec, Learner};
use crate::metrics::Evaluation;
use crate::model::{self, Asked, Predictor, Units};
use crate::proto as pb;
use crate::store::{
    Export, Log, Segment, StoredSamples, UploadRecord, decode_export, encode_export,
};

const LIMITS: Limits = Limits::FIXED;

pub fn columns(bytes: &[u8]) -> Option<()> {
    let batch = decode(pb::Columns::decode(bytes).ok()?).filter(|batch| batch.rows() > 0)?;
    assert_eq!(decode((&batch).into()).unwrap().content_hash(), batch.content_hash());
    fit(&batch, &exercise(&batch).ok()?.schema).ok()
}

/// Reads the bytes as an upload's segment, and as a log.
pub fn segments(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("{}.segment", Uuid::nil()));
    for samples in [upload(bytes, &path), log(bytes, &path.with_extension("log"))] {
        let read = samples.and_then(|samples| {
            let mut schema = Schema::new();
            samples.scan(0..samples.rows(), &mut |batch| {
                schema.extend(exercise(batch).unwrap_or_default().schema);
                Ok(())
            })?;
            samples.scan(samples.rows() / 2..samples.rows(), &mut |_| Ok(()))?;
            fit(&samples, &schema).or(Ok(()))
        });
        assert!(matches!(read, Ok(()) | Err(Error::Damaged(_) | Error::NotReady(_))), "{read:?}");
    }
}

pub fn model(bytes: &[u8]) -> Option<()> {
    let mut bytes = bytes.to_vec();
    seal(bytes.get_mut(8..)?);
    let mut export = decode_export(&bytes).ok()?;
    // The server stores what it imports, and trusts it when it reads it back.
    decode_export(&encode(&export)).unwrap();
    let spec = export.learn_spec.check().ok()?;
    let learner = &mut export.learner;
    let batch = rows_for(&learner.fitted.predictor).ok()?;
    read(&learner.fitted.predictor, &batch);
    teach(learner, &batch, spec).ok()?;
    read(&learner.fitted.predictor, &batch);
    encode(&export);
    Some(())
}

fn encode(export: &Export<Learner>) -> Vec<u8> {
    let borrowed = Export {
        learner: &export.learner,
        column_order: export.column_order.clone(),
        training: export.training.clone(),
        file_layout: export.file_layout.clone(),
        learn_spec: export.learn_spec,
    };
    let mut file = Vec::new();
    let mut keep = |piece| {
        file.extend(piece);
        Ok(())
    };
    encode_export(&borrowed, &mut keep).unwrap();
    file
}

/// The first byte chooses the options.
pub fn libsvm(bytes: &[u8]) -> Option<()> {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        options: FileOptions,
    }
    let (&choice, text) = bytes.split_first()?;
    let flags = ["--format=libsvm", "--encoding=shift_jis", "--decimal=,", "--missing=0"];
    let flags = (0..4).filter(|bit| choice >> bit & 1 == 1).map(|bit| flags[bit]);
    let Flags { options } = Flags::parse_from(["perceptd"].into_iter().chain(flags));
    let mut expected = Expected::to_teach(&Default::default(), None).ok()?;
    match choice >> 4 & 3 {
        0 => {}
        1 => expected.task = Some(Task::Classification),
        2 => expected.task = Some(Task::Regression),
        _ => expected.purpose = Purpose::Predict,
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let _within = runtime.enter();
    let (chunks, lines) = files::open(file.path(), &options, expected).ok()?.chunks();
    for chunk in runtime.block_on(chunks.collect::<Vec<_>>()) {
        decode(chunk.map_err(|error| lines.explain(error, 0)).ok()?)?;
    }
    Some(())
}

fn decode(columns: pb::Columns) -> Option<Batch> {
    Some(pb::Sent::Columns(columns).with_truth(&LIMITS).ok()?.batch)
}

impl Samples for Batch {
    fn rows(&self) -> usize {
        self.rows()
    }

    fn scan(
        &self,
        rows: std::ops::Range<usize>,
        visit: &mut dyn FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        visit(&self.slice(rows))
    }
}

fn exercise(batch: &Batch) -> Result<Summary> {
    let (mut summary, half) = (Summary::default(), batch.rows() / 2);
    summary.add(&Summary::of(batch)?);
    summary.missing();
    let halves = [0..half, half..batch.rows()].map(|rows| batch.slice(rows).content_hash());
    assert_eq!(halves[0].wrapping_add(halves[1]), batch.content_hash());
    let (task, spec) = (batch.required_truth()?.task(), LearnSpec::default());
    teach(&mut Learner::empty(task, spec, &Default::default()), batch, spec).ok();
    Ok(summary)
}

fn fit(samples: &dyn Samples, schema: &Schema) -> Result<()> {
    let raw = FeatureSpec { level: Some(Level::Raw), ..Default::default() };
    let mut rich = FeatureSpec { bins: Some(4), ngrams: Some(true), ..Default::default() };
    rich.ignore_identifiers(samples, schema, Task::Classification)?;
    rich = rich.with_roles(samples, schema)?;
    if let [first, .., last] = &rich.inputs(schema)[..] {
        rich.pairs.push([first.to_string(), last.to_string()]);
    }
    for spec in [rich, raw] {
        let encoder = fit_encoder(samples, schema, &spec, 1, None, &|_| Ok(()))?;
        samples.scan(0..samples.rows(), &mut |batch| {
            Ok(encoder.encode(batch, &mut RowBuffer::new(encoder.widths().dense, batch.rows()))?)
        })?;
    }
    Ok(())
}

fn teach(learner: &mut Learner, batch: &Batch, spec: LearnSpec) -> Result<()> {
    let summary = Summary::of(batch)?;
    learner.admit(batch, &summary, spec, &Default::default())?;
    learner.exact_growth(batch, &summary, &LIMITS)?;
    // Rows are logged once they are admitted, so learning them must not fail.
    learner.learn(batch, 0..batch.rows().min(8), spec, |_, _, _| {}).unwrap();
    Ok(())
}

fn read(predictor: &Predictor, batch: &Batch) {
    let Predictor { head, encoder, .. } = predictor;
    let classes = head.classes();
    let asked = Asked { top_k: classes.len().min(3), contributions: 3, ..Asked::default() };
    // Any column may be absent, or be of another kind than the model's.
    let mut other = BatchBuilder::new(LIMITS);
    encoder.schema().keys().skip(1).for_each(|name| drop(other.set(name, Cell::Number(1.0))));
    for batch in other.end_row().and_then(|()| other.finish()).iter().chain([batch]) {
        Coverage::default().see(encoder.schema(), batch, false, &Default::default()).ok();
        model::predict(predictor, batch, asked, &LIMITS).ok();
    }
    let mut evaluation = Evaluation::new(head);
    evaluation.add_batch(predictor, batch, None, &LIMITS).and_then(|()| evaluation.finish()).ok();
    let numbers = Vec::from_iter(0..encoder.feature_count());
    numbers.iter().for_each(|&number| drop(encoder.feature(number).to_string()));
    model::weights(predictor, &numbers, Units::Original);
    model::strongest(predictor, 3, classes.first().map(String::as_str)).unwrap();
}

/// Rows of a model's columns, with both known and new words, indices and labels.
fn rows_for(predictor: &Predictor) -> Result<Batch> {
    let mut rows = BatchBuilder::new(LIMITS);
    for (row, number) in [1.0, -2.5, 0.0, 1e30].into_iter().enumerate() {
        for (name, kind) in predictor.encoder.schema() {
            let vector = vec![number; kind.width().min(64)];
            let cell = match kind {
                Kind::Number => Cell::Number(number),
                Kind::String => Cell::String(["red", "so good so good", "", "new 増益"][row]),
                Kind::Vector(_) => Cell::Vector(&vector),
                Kind::Sparse => Cell::Sparse { indices: &[1, 5, 1 << 40], values: &[number; 3] },
            };
            rows.set(name, cell)?;
        }
        match predictor.head.task() {
            Task::Regression => rows.set_target(number),
            Task::Classification => {
                rows.set_label(predictor.head.classes().get(row).map_or("z", |c| c))
            }
        }
        rows.end_row()?;
    }
    rows.finish()
}

/// Corrects the checksum that ends a stored value.
fn seal(value: &mut [u8]) {
    if let Some((checked, checksum)) = value.split_last_chunk_mut() {
        *checksum = crc32fast::hash(checked).to_le_bytes();
    }
}

/// Splits off the first stored value, sealed.
fn next_value(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    let mut rest = bytes.get(2..)?;
    rmp_serde::from_read::<_, IgnoredAny>(&mut rest).ok()?;
    let mut value = bytes.split_off(..bytes.len() - rest.len() + 4)?.to_vec();
    seal(&mut value);
    Some(value)
}

/// The last value is the index. If the bytes end in an even one, its offsets are corrected too.
fn upload(mut bytes: &[u8], path: &Path) -> Result<StoredSamples> {
    let corrects = bytes.last().is_some_and(|byte| byte % 2 == 0);
    let mut frames = Vec::from_iter(std::iter::from_fn(|| next_value(&mut bytes)));
    let last = frames.pop().unwrap_or(vec![0; 2]);
    let mut index: Vec<(u64, u64)> = rmp_serde::from_slice(&last[2..]).unwrap_or_default();
    let mut file = Vec::new();
    for (at, frame) in frames.iter().enumerate() {
        file.extend(frame);
        if corrects && let Some((_, end)) = index.get_mut(at) {
            *end = file.len() as u64;
        }
    }
    let index_offset = file.len();
    file.extend([&last[..2], &rmp_serde::to_vec(&index).unwrap(), &[0; 4]].concat());
    seal(&mut file[index_offset..]);
    std::fs::write(path, &file).unwrap();
    let mut summary = Summary::default();
    summary.rows = index.last().map_or(0, |end| end.0);
    let (bytes, index_offset) = (file.len() as u64, index_offset as u64);
    let record = UploadRecord {
        id: 1,
        created: SystemTime::UNIX_EPOCH,
        request_id: None,
        summary,
        column_order: Default::default(),
        content_hash: 0,
        learned_rows_before: 0,
        segment: Segment { id: Uuid::nil(), bytes, index_offset },
    };
    StoredSamples::open(path.parent().unwrap(), &[record])
}

/// A header whose checksum was even has its length corrected too.
fn log(mut bytes: &[u8], path: &Path) -> Result<StoredSamples> {
    let mut file = Vec::new();
    while let Some(header) = bytes.split_off(..64) {
        let mut header: [u64; 8] = bytemuck::pod_read_unaligned(header);
        let frame = next_value(&mut bytes).unwrap_or_default();
        header[0] = if header[7].is_multiple_of(2) { frame.len() as u64 } else { header[0] };
        header[7] = crc32fast::hash(bytemuck::cast_slice(&header[..7])).into();
        file.extend([bytemuck::cast_slice(&header), &frame[..]].concat());
    }
    std::fs::write(path, [&file, bytes].concat()).unwrap();
    let (log, mut samples) = (Log::open(path.into(), false)?, StoredSamples::open(path, &[])?);
    let entries = log.recover(0)?;
    entries.iter().try_for_each(|entry| log.batch(entry).map(drop))?;
    samples.extend(&log, entries);
    Ok(samples)
}
