//! The sizes past which input is refused. They hold for the whole process, and never keep stored
//! data from being read.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};

pub struct Limit {
    name: &'static str,
    most: AtomicUsize,
    /// What the formats and the arithmetic allow.
    ceiling: usize,
    what: &'static str,
    remedy: &'static str,
}

impl Limit {
    pub fn most(&self) -> usize {
        self.most.load(Relaxed)
    }

    pub fn check(&self, amount: usize) -> Result<()> {
        if amount > self.most() { Err(self.refusal()) } else { Ok(()) }
    }

    pub fn refusal(&self) -> Error {
        let (Self { name, what, remedy, .. }, most) = (self, self.most());
        Error::OverLimit(format!("over the limit of {most} {what} (`{name}`); {remedy}"))
    }
}

macro_rules! limits {
    ($($limit:ident $name:literal $most:expr, $ceiling:expr, $what:literal, $remedy:literal;)+) => {
        $(pub static $limit: Limit = Limit {
            name: $name,
            most: AtomicUsize::new($most),
            ceiling: $ceiling,
            what: $what,
            remedy: $remedy,
        };)+
        static ALL: &[&Limit] = &[$(&$limit),+];
    };
}

const ANY: usize = 1 << 48;

limits! {
    MESSAGE "message" 64 << 20, 1 << 30, "bytes in a message", "send fewer rows at once";
    EXPANSION "expansion" 64 << 20, ANY,
        "bytes that a message may grow by when it is unpacked",
        "send fewer rows at once, or mostly empty columns as a sparse one";
    IN_FLIGHT "in-flight" 2 << 30, ANY, "bytes in all calls under way", "try again shortly";
    STREAMS "streams" 4096, 1 << 24, "open streams", "close some, or try again shortly";
    IDLE "idle" 600, 1 << 24,
        "seconds without progress in a transfer", "send without pausing, or start again";
    COLUMNS "columns" 20_000, 1 << 20, "columns", "send them as one vector or sparse column";
    WIDTH "width" 1 << 20, 1 << 23, "numbers in a dense row", "send a sparse column";
    TEXT "text" 4 << 20, 1 << 30, "bytes in one string", "shorten it";
    CLASSES "classes" 10_000, 1 << 20,
        "classes", "check the label column, or use regression if the labels are amounts";
    FEATURES "features" 1 << 25, 1 << 28,
        "distinct features in a model", "ignore columns that hold identifiers";
    WEIGHTS "weights" 1 << 28, 1 << 29,
        "weights (features × classes) in a model", "ignore columns that hold identifiers";
    DETAILS "details" 1 << 20, ANY,
        "top classes and contributions in a reply", "ask for fewer, or send fewer rows at once";
    JOBS "jobs" 10_000, ANY, "unfinished jobs", "wait for some, or cancel them";
    MODEL_JOBS "model-jobs" 1000, ANY,
        "unfinished jobs of one model", "wait for some, or cancel them";
    JOB_MEMORY "job-memory" 2 << 30, ANY,
        "bytes of rows that a job may hold in memory", "lower batch_size";
    JOB_NUMBERS "job-numbers" 1 << 36, ANY,
        "numbers (rows × dense width) in a job",
        "train on fewer uploads, or send mostly empty vectors as sparse ones";
    MODEL_MEMORY "model-memory" 1 << 30, ANY, "bytes of models in memory", "";
}

/// For names of models and columns, and for labels.
pub const NAME_BYTES: usize = 200;

/// What a message may grow to before any of it counts as [`EXPANSION`].
pub const USUAL_GROWTH: usize = 16;

/// Changes a limit, named as in the manual, for every server and client in this process.
pub fn set_limit(name: &str, most: usize) -> Result<(), String> {
    let Some(limit) = ALL.iter().find(|limit| limit.name == name) else {
        let names: Vec<_> = ALL.iter().map(|limit| limit.name).collect();
        return Err(format!("there is no such limit; choose from {}", names.join(", ")));
    };
    if most > limit.ceiling {
        return Err(format!("{name} can be at most {}", limit.ceiling));
    }
    limit.most.store(most, Relaxed);
    Ok(())
}

#[test]
fn the_manual_states_every_limit_and_its_default() {
    let manual = include_str!("../../docs/operations.md");
    for limit in ALL {
        let row = manual.split(&format!("| `{}` | ", limit.name)).nth(1).expect(limit.name);
        let stated = row.split(" |").next().unwrap().replace(',', "");
        assert_eq!(stated.parse(), Ok(bytesize::ByteSize(limit.most() as u64)), "{}", limit.name);
    }
}
