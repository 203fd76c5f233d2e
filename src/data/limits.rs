//! The sizes past which input is refused.

use crate::error::{Error, Result};

pub struct Limit {
    what: &'static str,
    pub most: usize,
    remedy: &'static str,
}

impl Limit {
    pub fn check(&self, amount: usize) -> Result<()> {
        let Self { what, most, remedy } = self;
        if amount > *most {
            return Err(Error::OverLimit(format!("over the limit of {most} {what}; {remedy}")));
        }
        Ok(())
    }
}

pub const MESSAGE_BYTES: usize = 64 << 20;

/// Missing cells and repeated strings take no room on the wire, but do in memory.
pub const BATCH_BYTES: Limit = Limit {
    what: "bytes in one decoded message",
    most: 512 << 20,
    remedy: "send fewer rows at once",
};

pub const COLUMNS: Limit =
    Limit { what: "columns", most: 20_000, remedy: "send them as one vector or sparse column" };

pub const WIDTH: Limit =
    Limit { what: "numbers in a dense row", most: 1 << 20, remedy: "send a sparse column" };

pub const CLASSES: Limit = Limit {
    what: "classes",
    most: 10_000,
    remedy: "check the label column, or use regression if the labels are amounts",
};

pub const WEIGHTS: Limit = Limit {
    what: "weights (features × classes) in a version",
    most: 1 << 28,
    remedy: "ignore columns that hold identifiers",
};

pub const JOB_NUMBERS: Limit = Limit {
    what: "numbers (rows × dense width) in a job",
    most: u32::MAX as usize,
    remedy: "train on fewer uploads, or send mostly empty vectors as sparse ones",
};

pub const DETAILS: Limit = Limit {
    what: "top classes and contributions in a reply",
    most: 1 << 20,
    remedy: "ask for fewer, or send fewer rows at once",
};

pub const IMPORT_BYTES: Limit = Limit {
    what: "bytes in an imported file",
    most: u32::MAX as usize,
    remedy: "export a smaller model",
};

/// For names of models and columns, and for labels.
pub const NAME_BYTES: usize = 200;
