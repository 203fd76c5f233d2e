//! The one place where errors become statuses.

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::error::{Error, Invalid, Place};

/// Clients take about 8 KiB of trailers. A message is in them three times, and once percent-encoded.
const MOST_MESSAGE_BYTES: usize = 1000;

/// Cuts out the middle of a long one, since its end says what to do.
fn shortened(message: &str) -> String {
    if message.len() <= MOST_MESSAGE_BYTES {
        return message.into();
    }
    let start = message.floor_char_boundary(MOST_MESSAGE_BYTES / 2);
    let end = message.ceil_char_boundary(message.len() - MOST_MESSAGE_BYTES / 2);
    format!("{}…{}", &message[..start], &message[end..])
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Invalid(invalid) => return invalid.into(),
            Error::NotFound(_) => Code::NotFound,
            Error::AlreadyExists(_) => Code::AlreadyExists,
            Error::NotReady(_) | Error::Diverged { .. } => Code::FailedPrecondition,
            Error::OverLimit(_) | Error::Busy(_) | Error::DiskFull => Code::ResourceExhausted,
            Error::Uncommitted => Code::Aborted,
            Error::Cancelled => Code::Cancelled,
            Error::ShuttingDown => Code::Unavailable,
            Error::Damaged(_) => Code::DataLoss,
            Error::Internal(_) => Code::Internal,
        };
        Self::new(code, shortened(&error.disclose()))
    }
}

impl From<Invalid> for Status {
    /// The details give the place as a path, in which rows count from 0.
    fn from(invalid: Invalid) -> Self {
        let name = match &invalid.place {
            Place::Field(name) => name.to_string(),
            Place::Column(name) => name.chars().take(200).collect(),
            Place::Label(_) => "label".into(),
        };
        let path = invalid.row.map_or(name.clone(), |row| format!("rows[{row}].{name}"));
        let details = ErrorDetails::with_bad_request_violation(path, shortened(&invalid.problem));
        Self::with_error_details(Code::InvalidArgument, shortened(&invalid.to_string()), details)
    }
}

pub fn code_name(code: Code) -> &'static str {
    const NAMES: [&str; 17] = [
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    ];
    NAMES[code as usize]
}
