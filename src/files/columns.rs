//! Decides what each of a table's columns is called and what it is for.

use anyhow::{Context, Result, bail, ensure};
use hashbrown::HashSet;
use serde_json::{Value, json};

use super::format::absent_columns;
use super::header::{Top, loosely};
use super::kinds::KindSurvey;
use super::numerals::Numerals;
use super::truth::{guess_task, truth_name};
use super::{Expected, FileOptions, TrainingColumns};
use crate::data::{FileLayout, Kind, TEXT, Task};
use crate::error::{list_quoted, quote};
use crate::terminal::console::note;
use crate::terminal::layout::word;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    Skip,
    Number,
    String,
    /// One number of the model's only column, a vector.
    VectorPart,
    /// A vector in each cell.
    List,
    Truth(Task),
    Weight,
}

pub struct Columns {
    pub names: Vec<String>,
    pub uses: Vec<Use>,
    /// The name of the vector that the `VectorPart`s make up.
    pub vector: Option<String>,
    /// Those that the user wants left out.
    pub ignored: Vec<String>,
    /// Those that are read as numbers only because their first values are.
    pub guessed_numbers: Vec<usize>,
}

impl Columns {
    pub fn of(
        top: &Top,
        numerals: &Numerals,
        options: &FileOptions,
        expected: &Expected,
    ) -> Result<Self> {
        let names = names(top, expected)?;
        let mut columns = Self {
            uses: vec![Use::Skip; names.len()],
            names,
            vector: None,
            ignored: Vec::new(),
            guessed_numbers: Vec::new(),
        };
        // A header leaves a name empty for row numbers, or after a trailing delimiter.
        let is_used = |at: usize| match &top.header {
            Some(header) => !header[at].is_empty() && !header[at].starts_with("__index_level_"),
            None => {
                at + 1 < top.width
                    || top.rows.is_empty()
                    || top.column(at).any(|cell| !cell.is_empty())
            }
        };
        let mut free: Vec<_> = (0..top.width).filter(|&at| is_used(at)).collect();
        let training = expected.training();
        let mut ignored =
            columns.find_all(&training.map(TrainingColumns::ignored).unwrap_or_default())?;
        ignored.extend(
            expected
                .ignored_before()
                .iter()
                .filter_map(|name| columns.names.iter().position(|own| own == name)),
        );
        ignored.sort_unstable();
        columns.ignored = ignored.iter().map(|&at| columns.names[at].clone()).collect();
        free.retain(|at| !ignored.contains(at));

        if let Some(weight) = &options.weight {
            let weight = columns.find(weight)?;
            columns.uses[weight] = if expected.needs_truth() { Use::Weight } else { Use::Skip };
            free.retain(|&at| at != weight);
        }
        if expected.needs_truth() || options.label.is_some() {
            let label = columns.find_label(&free, top, numerals, options, expected)?;
            if expected.needs_truth() {
                let name = top.header.as_ref().map(|header| header[label].as_str());
                let task = expected
                    .task
                    .map_or_else(|| guess_task(name, top.column(label), numerals), Ok)?;
                columns.uses[label] = Use::Truth(task);
            }
            free.retain(|&at| at != label);
        }
        ensure!(
            !free.is_empty(),
            "it has no column besides the label; if it should have, pass --delimiter"
        );
        if !columns.fill_lone_column(&free, top, expected) {
            columns.choose_kinds(&free, top, numerals, expected)?;
        }
        // Then a row's short field `text` reaches it.
        if let [lone] = free[..]
            && columns.uses[lone] == Use::String
            && top.header.is_none()
            && expected.schema.is_empty()
            && training.is_some_and(|named| named.strings().is_empty() && named.date.is_empty())
        {
            columns.names[lone] = TEXT.into();
        }
        Ok(columns)
    }

    /// A column by name, or else by its position from 1.
    fn find(&self, wanted: &str) -> Result<usize> {
        let by_position =
            || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < self.names.len());
        let found = self.names.iter().position(|name| name == wanted).or_else(by_position);
        found.with_context(|| {
            format!(
                "it has no column {}; its columns are {}",
                quote(wanted),
                list_quoted(&self.names)
            )
        })
    }

    fn find_all(&self, wanted: &[String]) -> Result<Vec<usize>> {
        wanted.iter().map(|wanted| self.find(wanted)).collect()
    }

    fn find_label(
        &self,
        free: &[usize],
        top: &Top,
        numerals: &Numerals,
        options: &FileOptions,
        expected: &Expected,
    ) -> Result<usize> {
        if let Some(label) = &options.label {
            return self.find(label);
        }
        let named = |wanted: &str| free.iter().copied().find(|&at| self.names[at] == wanted);
        if let Some(label) = expected.label_names(options).into_iter().find_map(named) {
            return Ok(label);
        }
        let candidates: Vec<_> = free
            .iter()
            .copied()
            .filter(|&at| !expected.schema.contains_key(&self.names[at]))
            .filter(|at| !top.lists.contains(at))
            .collect();
        let knows_features = free.iter().any(|&at| expected.schema.contains_key(&self.names[at]));
        if knows_features && candidates.len() != 1 {
            let remembered = expected.label_names(options)[0];
            bail!(
                "it has no label column {}; name the one that it has with --label",
                quote(remembered)
            );
        }
        let (&first, &last) =
            candidates.first().zip(candidates.last()).context("it has no columns left")?;
        // A last column of text in which little repeats cannot be the classes.
        let distinct = |at| top.column(at).collect::<HashSet<_>>().len();
        let is_free_text =
            !numerals.are_numbers(top.column(last)) && 2 * distinct(last) > top.rows.len();
        Ok(if is_free_text && 2 * distinct(first) <= distinct(last) { first } else { last })
    }

    /// A model that was made through gRPC may have one column, such as "values" or "text", that no
    /// file names.
    fn fill_lone_column(&mut self, free: &[usize], top: &Top, expected: &Expected) -> bool {
        let mut known = expected.schema.iter();
        let (Some((name, &kind)), None) = (known.next(), known.next()) else { return false };
        // Rows to predict may still have their label, which comes last.
        let spare = usize::from(!expected.needs_truth());
        let fits = |width: usize| (width..=width + spare).contains(&free.len());
        match kind {
            Kind::Vector(width) if fits(width) && top.lists.is_empty() => {
                free[..width].iter().for_each(|&at| self.uses[at] = Use::VectorPart);
                self.vector = Some(name.clone());
                true
            }
            Kind::String if free.len() == 1 && top.header.is_none() => {
                (self.names[free[0]], self.uses[free[0]]) = (name.clone(), Use::String);
                true
            }
            _ => false,
        }
    }

    fn choose_kinds(
        &mut self,
        free: &[usize],
        top: &Top,
        numerals: &Numerals,
        expected: &Expected,
    ) -> Result<()> {
        let named = expected.training().cloned().unwrap_or_default();
        let (strings, numbers) = (self.find_all(&named.strings())?, self.find_all(&named.number)?);
        self.find_all(&named.date)?;
        for &at in free {
            self.uses[at] = match expected.schema.get(&self.names[at]) {
                None if expected.training().is_none() && top.lists.contains(&at) => Use::Skip,
                _ if top.lists.contains(&at) => Use::List,
                _ if strings.contains(&at) => Use::String,
                _ if numbers.contains(&at) => Use::Number,
                Some(Kind::Number) => Use::Number,
                Some(Kind::String) => Use::String,
                Some(kind) => bail!(
                    "the model's column {} is {kind}, which a table's cell cannot hold",
                    quote(&self.names[at])
                ),
                None if expected.training().is_none() => Use::Skip,
                None if KindSurvey::of(top.column(at), numerals).holds_numbers() => {
                    self.guessed_numbers.push(at);
                    Use::Number
                }
                None => Use::String,
            };
        }
        let read: HashSet<_> = free.iter().map(|&at| &self.names[at]).collect();
        let absent: Vec<_> = expected.schema.keys().filter(|name| !read.contains(name)).collect();
        if expected.training().is_none() && !absent.is_empty() {
            bail!("{}; its columns are {}", absent_columns(absent), list_quoted(&self.names));
        }
        Ok(())
    }

    pub fn decisions(&self) -> Value {
        let name = |used: &Use| match used {
            Use::Skip => "skip",
            Use::Number => "number",
            Use::String => "string",
            Use::VectorPart => "vector",
            Use::List => "list",
            Use::Truth(task) => truth_name(*task),
            Use::Weight => "weight",
        };
        let uses: Vec<_> = self.uses.iter().map(name).collect();
        json!({"names": self.names, "uses": uses, "vector": self.vector, "ignored": self.ignored})
    }

    pub fn layout(&self) -> Option<FileLayout> {
        let label = self.named(|used| matches!(used, Use::Truth(_))).pop()?;
        self.vector.is_none().then(|| FileLayout {
            columns: self.names.clone(),
            label_column: label.into(),
            ignored_columns: self.ignored.clone(),
        })
    }

    /// The end of a list of facts.
    pub fn describe_truth(&self) -> String {
        let describe = |(name, used): (&String, &Use)| match used {
            Use::Truth(task) => Some(format!(", label {} ({})", quote(name), word(task))),
            _ => None,
        };
        self.names.iter().zip(&self.uses).find_map(describe).unwrap_or_default()
    }

    pub fn note_uses(&self, expected: &Expected) {
        let mut kinds = vec![("not used", Use::Skip)];
        if expected.training().is_some() {
            kinds.splice(
                ..0,
                [("numbers", Use::Number), ("strings", Use::String), ("vectors", Use::List)],
            );
        }
        for (kind, wanted) in kinds {
            let names = self.named(|used| used == wanted);
            if !names.is_empty() {
                note(format_args!("{kind}: {}", list_quoted(names)));
            }
        }
    }

    fn named(&self, wanted: impl Fn(Use) -> bool) -> Vec<&str> {
        self.names
            .iter()
            .zip(&self.uses)
            .filter(|(_, used)| wanted(**used))
            .map(|(name, _)| name.as_str())
            .collect()
    }
}

/// The header's names; else those of the model's last file, with or without its label; else
/// "column1" and so on.
fn names(top: &Top, expected: &Expected) -> Result<Vec<String>> {
    let numbered = |at: usize| format!("column{}", at + 1);
    if let Some(header) = &top.header {
        let name = |(at, name): (usize, &String)| {
            if name.is_empty() { numbered(at) } else { name.clone() }
        };
        let names: Vec<_> = header.iter().enumerate().map(name).collect();
        return Ok(as_the_model_spells(without_repeats(names, expected), expected));
    }
    let Some(layout) = &expected.layout else { return Ok((0..top.width).map(numbered).collect()) };
    let mut names = layout.columns.clone();
    if top.width + 1 == names.len() && !expected.needs_truth() {
        names.retain(|name| *name != layout.label_column);
    }
    let has_trailing_delimiter =
        top.width == names.len() + 1 && top.column(names.len()).all(str::is_empty);
    names.extend(has_trailing_delimiter.then(|| numbered(names.len())));
    // Guessing which columns these are could shift every one of them.
    ensure!(
        names.len() == top.width,
        "it has {} columns and no header, but the model was trained on a file of {}; add a header",
        top.width,
        layout.columns.len()
    );
    Ok(names)
}

/// A second "x" becomes "x.1", as it does in pandas.
fn without_repeats(mut names: Vec<String>, expected: &Expected) -> Vec<String> {
    let (mut taken, mut seen): (HashSet<_>, HashSet<_>) =
        (names.iter().cloned().collect(), HashSet::new());
    let mut renamed = Vec::new();
    for name in &mut names {
        if !seen.insert(name.clone()) {
            let mut free =
                (1..).map(|nth| format!("{name}.{nth}")).filter(|new| taken.insert(new.clone()));
            *name = free.next().unwrap_or_default();
            renamed.push(name.clone());
        }
    }
    if !renamed.is_empty() && !expected.is_quiet {
        note(format_args!(
            "columns that repeat an earlier name are read as {}",
            list_quoted(renamed)
        ));
    }
    names
}

/// Where a name that the model knows is absent, one that differs only in case or spacing takes its place.
fn as_the_model_spells(mut names: Vec<String>, expected: &Expected) -> Vec<String> {
    let label = expected.layout.iter().map(|layout| &layout.label_column);
    let known: HashSet<_> = expected.schema.keys().chain(label).collect();
    let present: HashSet<_> = names.iter().cloned().collect();
    for &absent in known.iter().filter(|&&name| !present.contains(name)) {
        let key = loosely(absent);
        let mut alike =
            names.iter_mut().filter(|name| !known.contains(&**name) && loosely(name) == key);
        let is_only_one = known.iter().filter(|other| loosely(other) == key).count() == 1;
        if let (Some(name), None, true) = (alike.next(), alike.next(), is_only_one) {
            name.clone_from(absent);
        }
    }
    names
}
