//! How a server is set up.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::data::Limits;

#[derive(Clone, Debug)]
pub struct Config {
    pub data_dir: PathBuf,
    /// How many jobs may run at once.
    pub jobs: NonZeroUsize,
    /// How many threads each job may use; by default one for each core.
    pub threads: Option<NonZeroUsize>,
    pub limits: Limits,
}

impl Config {
    pub const DEFAULT_JOBS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        let limits = Limits::default();
        Self { data_dir: data_dir.into(), jobs: Self::DEFAULT_JOBS, threads: None, limits }
    }
}
