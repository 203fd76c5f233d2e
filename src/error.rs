//! What can go wrong, in the user's terms.

use std::fmt::{self, Display};
use std::io::ErrorKind;

use rustix::io::Errno;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    AlreadyExists(String),
    /// The request is sound, but the model is in no state for it.
    #[error("{0}")]
    NotReady(String),
    #[error("{0}")]
    OverLimit(String),
    /// Something has run short for now, such as memory or file descriptors.
    #[error("{0}")]
    Busy(String),
    #[error(
        "training diverged in epoch {epoch}; lower learning_rate, or leave it unset and use \
         standard features"
    )]
    Diverged { epoch: u32 },
    #[error(
        "the stream ended without `commit`, so nothing was stored; set \"commit\": true on the \
         last message"
    )]
    Uncommitted,
    #[error("the job was cancelled")]
    Cancelled,
    #[error("the server is shutting down; try again")]
    ShuttingDown,
    #[error("the server's disk is full, so nothing was stored; make room and try again")]
    DiskFull,
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    /// A fault of the server's own. The cause may name its files, so only the log gets it.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// Renumbers a row counted within a batch, given how many rows came before the batch.
    pub fn after_rows(self, earlier: usize) -> Self {
        self.map_row(|row| row + earlier)
    }

    pub fn map_row(self, renumber: impl FnOnce(usize) -> usize) -> Self {
        match self {
            Self::Invalid(invalid) => Invalid { row: invalid.row.map(renumber), ..invalid }.into(),
            other => other,
        }
    }

    /// The words for a caller. An internal cause is logged instead.
    pub fn disclose(&self) -> String {
        match self {
            Self::Internal(cause) => {
                tracing::error!(%cause, "internal error");
                return "the server failed; its log has the cause".into();
            }
            Self::Damaged(_) | Self::DiskFull => tracing::error!(error = %self, "storage fault"),
            _ => {}
        }
        self.to_string()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) {
            return Self::Busy("the server has too many files open; try again shortly".into());
        }
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Self::DiskFull
            }
            _ => Self::Internal(format!("storage failed: {error}")),
        }
    }
}

/// Bad input: where it is, what is wrong and what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Invalid {
    /// Counted from 0, and shown from 1.
    pub row: Option<usize>,
    pub place: Place,
    pub problem: String,
}

#[derive(Clone, Debug)]
pub enum Place {
    /// A field of the request.
    Field(&'static str),
    Column(String),
    Label(String),
}

impl Invalid {
    pub fn field(name: &'static str, problem: impl Into<String>) -> Self {
        Self { row: None, place: Place::Field(name), problem: problem.into() }
    }

    pub fn column(name: &str, problem: impl Into<String>) -> Self {
        Self { row: None, place: Place::Column(name.into()), problem: problem.into() }
    }

    pub fn label(label: &str, problem: impl Into<String>) -> Self {
        Self { row: None, place: Place::Label(label.into()), problem: problem.into() }
    }

    pub fn at(self, row: usize) -> Self {
        Self { row: Some(row), ..self }
    }
}

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(row) = self.row {
            write!(f, "row {}, ", row + 1)?;
        }
        match &self.place {
            Place::Field(name) => write!(f, "{name}: {}", self.problem),
            Place::Column(name) => write!(f, "column {}: {}", quote(name), self.problem),
            Place::Label(label) => write!(f, "label {}: {}", quote(label), self.problem),
        }
    }
}

/// Returns early with an error, or with anything that converts to one.
macro_rules! refuse {
    ($error:expr) => {
        return Err($error.into())
    };
}
pub(crate) use refuse;

/// A user's text, escaped and cut short so that it is safe in a status or on a terminal.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The first few items, and how many more there are.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let mut shown = Vec::new();
    let mut bytes = 0;
    // A status must fit in a header, where a byte that is not ASCII takes three.
    while shown.len() < 8
        && bytes < 400
        && let Some(item) = items.next()
    {
        bytes += item.len();
        shown.push(item);
    }
    let shown = shown.join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// [`list`] for a user's names.
pub fn list_quoted<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    list(names.into_iter().map(|name| quote(name.as_ref())))
}
