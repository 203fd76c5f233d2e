//! What the user and the model say about a file before it is opened.

use anyhow::{Context, Result, bail};

use crate::client::Client;
use crate::data::{FileLayout, Schema, Task};
use crate::error::quote;
use crate::proto as pb;
use crate::terminal::layout::word;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading the file (each is worked out if not given)")]
pub struct FileOptions {
    /// The column of labels or targets, by name or by position from 1.
    #[arg(long, value_name = "COLUMN")]
    pub label: Option<String>,
    /// A column that says how much each row counts.
    #[arg(long, value_name = "COLUMN")]
    pub weight: Option<String>,
    /// Leave out the rows that have no label, instead of refusing the file.
    #[arg(long)]
    pub skip_unlabelled: bool,
    /// csv covers every delimiter. Parquet is always known by its content.
    #[arg(long)]
    pub format: Option<FileFormat>,
    /// One character, or "tab".
    #[arg(long, value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,
    /// The first row names the columns.
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first row is data.
    #[arg(long)]
    no_header: bool,
    /// Double quotes are ordinary text.
    #[arg(long)]
    pub no_quotes: bool,
    /// The decimal mark; the other one then groups thousands.
    #[arg(long, value_parser = [".", ","], value_name = "MARK")]
    pub decimal: Option<String>,
    /// What stands for a missing value besides an empty cell, in place of ?, NA, N/A, null and the like.
    #[arg(long, value_delimiter = ',', value_name = "TEXT,…", allow_hyphen_values = true)]
    pub missing: Option<Vec<String>>,
    /// The text encoding, such as shift_jis or windows-1252, if it is not UTF-8.
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
}

impl FileOptions {
    pub fn has_header(&self) -> Option<bool> {
        (self.header || self.no_header).then_some(self.header)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum FileFormat {
    #[value(alias = "tsv")]
    Csv,
    Jsonl,
    Libsvm,
    Fasttext,
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err("give one ASCII character, or \"tab\""),
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct TrainingColumns {
    /// By default, decided by the label column's values.
    #[arg(long, value_parser = ["classification", "regression"])]
    task: Option<String>,
    /// Columns to leave out. By default the same as last time; '' for none.
    #[arg(long, value_delimiter = ',', value_name = "COLUMN,…")]
    ignore: Vec<String>,
    /// Columns to read as words.
    #[arg(long, value_delimiter = ',', value_name = "COLUMN,…")]
    pub text: Vec<String>,
    /// Columns to read as categories, even if they look like numbers.
    #[arg(long, value_delimiter = ',', value_name = "COLUMN,…")]
    pub category: Vec<String>,
    /// Columns to read as numbers.
    #[arg(long, value_delimiter = ',', value_name = "COLUMN,…")]
    pub number: Vec<String>,
    /// Columns of categories in which case, spacing and leading zeros tell values apart.
    #[arg(long, value_delimiter = ',', value_name = "COLUMN,…")]
    pub exact: Vec<String>,
    /// Columns to read as dates or times.
    #[arg(long, value_delimiter = ',', value_name = "COLUMN,…")]
    pub date: Vec<String>,
    /// Those that turned out to hold strings, further down the file.
    #[arg(skip)]
    pub late_strings: Vec<String>,
}

impl TrainingColumns {
    pub fn strings(&self) -> Vec<String> {
        [&self.text[..], &self.category, &self.exact, &self.late_strings].concat()
    }

    pub fn ignored(&self) -> Vec<String> {
        self.ignore.iter().filter(|name| !name.is_empty()).cloned().collect()
    }
}

pub enum Purpose {
    Train(TrainingColumns),
    Evaluate,
    Predict,
}

pub struct Expected {
    pub purpose: Purpose,
    pub task: Option<Task>,
    /// To train, the columns known so far; otherwise the ones that the file must have.
    pub schema: Schema,
    /// The labels that the served version knows.
    pub labels: Vec<String>,
    /// The last file that the model was trained on.
    pub layout: Option<FileLayout>,
    /// Whether the user has already been told how the file is read.
    pub is_quiet: bool,
}

impl Expected {
    fn of(purpose: Purpose, model: &pb::Model, columns: &[pb::ColumnSchema]) -> Result<Self> {
        let column =
            |column: &pb::ColumnSchema| column.clone().decode().map(|(name, kind, _)| (name, kind));
        Ok(Self {
            purpose,
            task: pb::Task::decode("task", model.task)?,
            schema: columns.iter().map(column).collect::<Result<_, _>>()?,
            labels: Vec::new(),
            layout: model.file_layout.clone().map(Into::into),
            is_quiet: false,
        })
    }

    /// By a version, or else by the live state. Also returns that one's description.
    pub async fn by_version(
        purpose: Purpose,
        client: &Client,
        name: &str,
        number: Option<u32>,
    ) -> Result<(Self, pb::Version)> {
        let reply = client.models().get_model(pb::GetModelRequest { name: name.into() }).await?;
        let mut model = reply.into_inner().model.unwrap_or_default();
        let version = match number {
            Some(version) => {
                client
                    .models()
                    .get_version(pb::GetVersionRequest { model: name.into(), version })
                    .await?
                    .into_inner()
                    .version
            }
            None => model.live.take().and_then(|live| live.shape).or(model.serving.take()),
        };
        let version = version
            .with_context(|| format!("{} has no version yet; train it first", quote(name)))?;
        Ok((
            Self { labels: version.labels.clone(), ..Self::of(purpose, &model, &version.columns)? },
            version,
        ))
    }

    /// For a file that teaches a model, which may not exist yet.
    pub fn to_teach(columns: &TrainingColumns, model: Option<&pb::Model>) -> Result<Self> {
        let absent = pb::Model::default();
        let (model, purpose) = (model.unwrap_or(&absent), Purpose::Train(columns.clone()));
        let served = model.serving.iter().flat_map(|version| &version.columns);
        let mut expected =
            Self::of(purpose, model, &Vec::from_iter(served.chain(&model.columns).cloned()))?;
        let task = columns
            .task
            .as_ref()
            .map(|task| if task == "regression" { Task::Regression } else { Task::Classification });
        if let Some((_, known)) = task.zip(expected.task).filter(|(asked, known)| asked != known) {
            bail!(
                "the model is for {}; use one of another name, or `perceptd models delete` it first",
                word(known)
            );
        }
        expected.task = task.or(expected.task);
        Ok(expected)
    }

    pub fn training(&self) -> Option<&TrainingColumns> {
        if let Purpose::Train(columns) = &self.purpose { Some(columns) } else { None }
    }

    /// The columns that the model's last file left out, if nothing else has been said of them.
    pub fn ignored_before(&self) -> Vec<String> {
        let Some(columns) = self.training().filter(|columns| columns.ignore.is_empty()) else {
            return Vec::new();
        };
        let is_unnamed = |name: &&String| {
            [&columns.strings(), &columns.date, &columns.number]
                .iter()
                .all(|named| !named.contains(name))
        };
        self.layout
            .iter()
            .flat_map(|layout| &layout.ignored_columns)
            .filter(is_unnamed)
            .cloned()
            .collect()
    }

    pub fn needs_truth(&self) -> bool {
        !matches!(self.purpose, Purpose::Predict)
    }

    /// The names that the label column may have, best first.
    pub fn label_names<'a>(&'a self, options: &'a FileOptions) -> Vec<&'a str> {
        let remembered = self.layout.iter().map(|layout| layout.label_column.as_str());
        options
            .label
            .as_deref()
            .map_or_else(|| remembered.chain(["label", "Label"]).collect(), |label| vec![label])
    }
}
