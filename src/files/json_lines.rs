//! JSON Lines: an object on each line, whose members are read as a row's `fields` are.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow, bail};
use hashbrown::HashMap;
use prost_types::value::Kind as Json;
use serde_json::{Map, Value};

use super::format::{Format, Parser, absent_columns};
use super::input::{Input, Lines, has_row};
use super::kinds::KindSurvey;
use super::numerals::Numerals;
use super::truth::{guess_task, set_truth, set_weight, truth_name};
use super::{Expected, FileOptions};
use crate::data::{BatchBuilder, Cell, FileLayout, Kind, Strings, Task};
use crate::error::quote;
use crate::proto::Field;
use crate::terminal::console::note;
use crate::terminal::layout::word;

const NOT_AN_OBJECT: &str =
    "is not valid JSON for one object; put one on each line, with null for NaN";

type Object = Map<String, Value>;

pub fn is_likely(head: &str) -> bool {
    let opens_object = |line: &str| line.trim_start().trim_start_matches('[').starts_with('{');
    head.lines().filter(|line| has_row(line)).take(2).any(opens_object)
}

pub fn open(input: Input, options: &FileOptions, expected: &Expected) -> Result<Format> {
    let sample: Vec<_> = input
        .head
        .lines()
        .filter(|line| has_row(line))
        .map_while(|line| parse(line).ok())
        .collect();
    // The first line with the usual number of members stands for them all.
    let mut sizes: Vec<_> = sample.iter().map(Object::len).collect();
    sizes.sort_unstable();
    let Some(first) = sample.iter().find(|object| object.len() == sizes[sizes.len() / 2]) else {
        bail!("its first line {NOT_AN_OBJECT}")
    };
    let numerals = Numerals::plain(options);
    let mut truth = None;
    if expected.needs_truth() {
        let named =
            expected.label_names(options).into_iter().find(|name| first.contains_key(*name));
        let is_first_file = options.label.is_none() && expected.layout.is_none();
        let last = if is_first_file { first.keys().next_back().map(String::as_str) } else { None };
        let label = named.or(last).with_context(|| {
            format!(
                "it has no member {}; name the label with --label",
                quote(expected.label_names(options)[0])
            )
        })?;
        let cells: Vec<_> = sample.iter().map(|object| text(object.get(label))).collect();
        let task = expected.task.map_or_else(
            || guess_task(Some(label), cells.iter().map(|cell| &**cell), &numerals),
            Ok,
        )?;
        if !expected.is_quiet {
            let label = quote(label);
            input.progress.suspend(|| {
                note(format_args!("read as: JSON Lines, label {label} ({})", word(task)))
            });
        }
        truth = Some((label.to_owned(), task));
    }

    let training = expected.training().cloned().unwrap_or_default();
    let mut kinds = expected.schema.clone();
    if expected.training().is_some() {
        for name in first.keys() {
            let mut cells: Vec<_> = sample.iter().map(|object| text(object.get(name))).collect();
            cells.retain(|cell| !cell.is_empty());
            if !cells.is_empty()
                && KindSurvey::of(cells.iter().map(|cell| &**cell), &numerals).holds_numbers()
            {
                kinds.entry(name.clone()).or_insert(Kind::Number);
            }
        }
    }
    kinds.extend(training.strings().into_iter().map(|name| (name, Kind::String)));
    kinds.extend(training.number.iter().map(|name| (name.clone(), Kind::Number)));
    let ignored = [training.ignored(), expected.ignored_before()].concat();
    let is_closed = expected.training().is_none();
    let weight = if truth.is_some() { options.weight.clone() } else { None };
    let decisions = serde_json::json!({
        "format": "jsonl",
        "encoding": options.encoding,
        "numerals": numerals.decisions(),
        "truth": truth.as_ref().map(|(name, task)| (name, truth_name(*task))),
        "weight": weight,
        "ignored": ignored,
        "text": training.text,
        "category": ([&training.category[..], &training.exact].concat()),
        "number": training.number,
    });
    let layout = truth.clone().map(|(label_column, _)| FileLayout {
        columns: first.keys().cloned().collect(),
        label_column,
        ignored_columns: ignored.clone(),
    });
    let awaited = if is_closed { kinds.keys().cloned().collect() } else { training.ignored() };
    let awaited = awaited.into_iter().map(|name| (name, false.into())).collect();
    let parser = JsonLines {
        numerals,
        truth,
        weight,
        ignored,
        kinds: kinds.into_iter().collect(),
        is_closed,
        awaited,
    };
    Ok(Format::of_text(Box::new(Lines::new(input)), Arc::new(parser), decisions, layout))
}

fn parse(line: &str) -> Result<Object> {
    serde_json::from_str(line)
        .map_err(|error| anyhow!("at character {}, it {NOT_AN_OBJECT}", error.column()))
}

fn text(value: Option<&Value>) -> Cow<'_, str> {
    match value {
        None | Some(Value::Null) => "".into(),
        Some(Value::String(string)) => string.trim().into(),
        Some(other) => other.to_string().into(),
    }
}

struct JsonLines {
    numerals: Numerals,
    truth: Option<(String, Task)>,
    weight: Option<String>,
    ignored: Vec<String>,
    /// The kinds that the model or the user has fixed.
    kinds: HashMap<String, Kind>,
    /// Whether only those columns are read.
    is_closed: bool,
    /// Members that some line must have, and whether one has.
    awaited: HashMap<String, AtomicBool>,
}

impl Parser for JsonLines {
    fn add_row(&self, lines: &Strings, row: Range<usize>, batch: &mut BatchBuilder) -> Result<()> {
        let mut object = parse(lines.get(row.start))?;
        if batch.rows() == 0 && self.is_closed {
            self.kinds.iter().try_for_each(|(name, &kind)| batch.declare(name, kind))?;
        }
        if let Some((label, task)) = &self.truth {
            set_truth(
                batch,
                *task,
                label,
                &text(object.swap_remove(label).as_ref()),
                &self.numerals,
            )?;
        }
        if let Some(weight) = &self.weight {
            set_weight(batch, weight, &text(object.swap_remove(weight).as_ref()), &self.numerals)?;
        }
        for (name, value) in object {
            if let Some(is_met) = self.awaited.get(&name).filter(|is_met| !is_met.load(Relaxed)) {
                is_met.store(true, Relaxed);
            }
            match (self.kinds.get(&name), &value) {
                (None, _) if self.is_closed => {}
                _ if self.ignored.contains(&name) => {}
                (_, Value::String(string)) if self.numerals.is_missing(string.trim()) => {}
                (Some(Kind::String), Value::Number(_) | Value::Bool(_)) => {
                    batch.set(&name, Cell::String(&value.to_string()))?
                }
                (Some(Kind::Number), Value::String(string))
                    if let Some(number) = self.numerals.read(string.trim()) =>
                {
                    batch.set(&name, Cell::Number(number))?;
                }
                (_, Value::String(string)) => batch.set(&name, Cell::String(string.trim()))?,
                _ => protobuf(value).add_to(batch, &name)?,
            }
        }
        Ok(())
    }

    fn is_unlabelled(&self, lines: &Strings) -> bool {
        let (Some((label, _)), Ok(object)) = (&self.truth, parse(lines.get(0))) else {
            return false;
        };
        self.numerals.is_missing(&text(object.get(label)))
    }

    fn finish(&self) -> Result<()> {
        let unmet = self.awaited.iter().filter(|(_, is_met)| !is_met.load(Relaxed));
        let unmet: BTreeSet<_> = unmet.map(|(name, _)| name).collect();
        match unmet.first() {
            None => Ok(()),
            Some(_) if self.is_closed => Err(absent_columns(unmet)),
            Some(name) => bail!("it has no member {} to ignore", quote(name)),
        }
    }
}

fn protobuf(value: Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => None,
        Value::Bool(flag) => Some(Json::BoolValue(flag)),
        Value::Number(number) => number.as_f64().map(Json::NumberValue),
        Value::String(string) => Some(Json::StringValue(string)),
        Value::Array(items) => Some(Json::ListValue(prost_types::ListValue {
            values: items.into_iter().map(protobuf).collect(),
        })),
        Value::Object(members) => {
            let fields = members.into_iter().map(|(name, value)| (name, protobuf(value))).collect();
            Some(Json::StructValue(prost_types::Struct { fields }))
        }
    };
    prost_types::Value { kind }
}
