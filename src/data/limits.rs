//! The sizes past which a server refuses input. They never keep stored data from being read.

use std::time::Duration;

use super::machine;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    most: usize,
    about: &'static About,
}

#[derive(Debug)]
struct About {
    name: &'static str,
    /// What the formats and the arithmetic allow.
    ceiling: usize,
    what: &'static str,
    remedy: &'static str,
}

impl Limit {
    pub fn most(self) -> usize {
        self.most
    }

    pub fn seconds(self) -> Duration {
        Duration::from_secs(self.most as u64)
    }

    pub fn check(self, amount: usize) -> Result<()> {
        if amount > self.most { Err(self.refusal()) } else { Ok(()) }
    }

    pub fn refusal(self) -> Error {
        Error::OverLimit(self.describe())
    }

    /// A refusal for want of something that others hold, and will give back.
    pub fn shortage(self) -> Error {
        Error::Busy(self.describe())
    }

    fn describe(self) -> String {
        let About { name, what, remedy, .. } = self.about;
        format!("over the limit of {} {what} (`{name}`); {remedy}", self.most)
    }
}

macro_rules! limits {
    ($($field:ident $name:literal $most:expr, $ceiling:expr, $what:literal, $remedy:literal;)+) => {
        /// One server's limits. By default, `memory` and `connections` follow what the process has.
        #[derive(Clone, Copy, Debug)]
        pub struct Limits {
            $(pub(crate) $field: Limit,)+
        }

        impl Limits {
            /// The defaults, before the machine has been looked at.
            pub(crate) const FIXED: Self = Self {
                $($field: Limit {
                    most: $most,
                    about: &About { name: $name, ceiling: $ceiling, what: $what, remedy: $remedy },
                },)+
            };

            fn all(&mut self) -> Vec<&mut Limit> {
                vec![$(&mut self.$field),+]
            }
        }
    };
}

const ANY: usize = 1 << 48;

limits! {
    message "message" 64 << 20, 1 << 30, "bytes in a message", "send fewer rows at once";
    expansion "expansion" 64 << 20, ANY,
        "bytes that a message may grow by when it is unpacked",
        "send fewer rows at once, or mostly empty columns as a sparse one";
    in_flight "in-flight" 2 << 30, ANY, "bytes in all calls under way", "try again shortly";
    connections "connections" ANY, ANY, "connections", "close some, or try again shortly";
    streams "streams" 4096, 1 << 24, "open streams", "close some, or try again shortly";
    idle "idle" 600, 1 << 24,
        "seconds without progress in a transfer", "send and read without pausing, or start again";
    columns "columns" 20_000, 1 << 20, "columns", "send them as one vector or sparse column";
    width "width" 1 << 20, 1 << 23, "numbers in a dense row", "send a sparse column";
    text "text" 4 << 20, 1 << 30, "bytes in one string", "shorten it";
    classes "classes" 10_000, 1 << 20,
        "classes", "check the label column, or use regression if the labels are amounts";
    features "features" 1 << 25, 1 << 28,
        "distinct features in a model", "ignore columns that hold identifiers";
    weights "weights" 1 << 28, 1 << 29,
        "weights (features × classes) in a model", "ignore columns that hold identifiers";
    details "details" 1 << 20, ANY,
        "top classes and contributions in a reply", "ask for fewer, or send fewer rows at once";
    jobs "jobs" 10_000, ANY, "unfinished jobs", "wait for some, or cancel them";
    model_jobs "model-jobs" 1000, ANY,
        "unfinished jobs of one model", "wait for some, or cancel them";
    job_memory "job-memory" 2 << 30, ANY,
        "bytes of rows that a job may hold in memory", "lower batch_size";
    job_numbers "job-numbers" 1 << 36, ANY,
        "numbers (rows × dense width) in a job",
        "train on fewer uploads, or send mostly empty vectors as sparse ones";
    model_memory "model-memory" 1 << 30, ANY,
        "bytes in copies of models that are kept for open streams",
        "finish some streams, or name a version in them";
    memory "memory" ANY, ANY,
        "bytes of memory for models, jobs and calls",
        "use fewer classes or features, try again when less is running, or give the server more";
}

/// For names of models and columns, and for labels.
pub const NAME_BYTES: usize = 200;

/// What a message may grow to before any of it counts as expansion.
pub const USUAL_GROWTH: usize = 16;

impl Default for Limits {
    fn default() -> Self {
        let mut limits = Self::FIXED;
        // The rest is for the program itself, sled's cache and what the allocator has yet to return.
        limits.memory.most = (machine::memory() / 4 * 3).min(ANY);
        // The rest are for uploads, logs and jobs.
        limits.connections.most = (machine::open_files() / 2).min(ANY);
        limits
    }
}

impl Limits {
    /// For rows on their way to a server, whose own limits decide what it takes.
    pub(crate) fn of_client() -> Self {
        let mut limits = Self::FIXED;
        for limit in [&mut limits.columns, &mut limits.width, &mut limits.text] {
            limit.most = limit.about.ceiling;
        }
        limits
    }

    /// Changes a limit, named as in the manual.
    pub fn set(&mut self, name: &str, most: usize) -> Result<(), String> {
        let mut all = self.all();
        let Some(limit) = all.iter_mut().find(|limit| limit.about.name == name) else {
            let names: Vec<_> = all.iter().map(|limit| limit.about.name).collect();
            return Err(format!("there is no such limit; choose from {}", names.join(", ")));
        };
        if most > limit.about.ceiling {
            return Err(format!("{name} can be at most {}", limit.about.ceiling));
        }
        limit.most = most;
        Ok(())
    }
}

#[test]
fn the_manual_states_every_limit_and_its_default() {
    let manual = include_str!("../../docs/operations.md");
    let mut limits = Limits::FIXED;
    for &mut Limit { most, about: About { name, .. } } in limits.all() {
        let row = manual.split(&format!("| `{name}` | ")).nth(1).expect(name);
        let stated = row.split(" |").next().unwrap().replace(',', "");
        let fixed = (most != ANY).then_some(bytesize::ByteSize(most as u64));
        assert_eq!(stated.parse().ok(), fixed, "{name}");
    }
}
