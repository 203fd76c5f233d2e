//! The one place where errors become statuses.

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::error::{Error, Invalid, Place};

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Invalid(invalid) => return invalid.into(),
            Error::NotFound(_) => Code::NotFound,
            Error::AlreadyExists(_) => Code::AlreadyExists,
            Error::NotReady(_) | Error::Diverged { .. } => Code::FailedPrecondition,
            Error::OverLimit(_) | Error::DiskFull => Code::ResourceExhausted,
            Error::Uncommitted => Code::Aborted,
            Error::Cancelled => Code::Cancelled,
            Error::ShuttingDown => Code::Unavailable,
            Error::Damaged(_) => Code::DataLoss,
            Error::Internal(_) => Code::Internal,
        };
        Self::new(code, error.disclose())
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
        let details = ErrorDetails::with_bad_request_violation(path, &invalid.problem);
        Self::with_error_details(Code::InvalidArgument, invalid.to_string(), details)
    }
}
