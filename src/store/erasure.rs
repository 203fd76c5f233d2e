//! When the database must be rewritten, because sled keeps deleted bytes in its file until then.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::directory::sync_directory;

/// An empty file that is there while a rewrite is owed, so that a restart does not forget it.
const MARKER: &str = "erasure-due";
/// Deletions within this time share a rewrite.
const LEAST_DELAY: Duration = Duration::from_secs(60);
const MOST_DELAY: Duration = Duration::from_secs(3600);

pub struct Erasure {
    root: PathBuf,
    due: Option<Instant>,
    delay: Duration,
    /// When the rewrite that will erase every deletion so far began.
    began: Option<Instant>,
}

impl Erasure {
    pub fn open(root: &Path) -> Self {
        let due = root.join(MARKER).exists().then(Instant::now);
        Self { root: root.into(), due, delay: LEAST_DELAY, began: None }
    }

    /// Call it before the deletion is committed.
    pub fn schedule(&mut self) {
        // A rewrite that is under way may have copied what this deletes.
        self.began = None;
        if self.due.is_some() {
            return;
        }
        self.postpone();
        // On a full disk the deletion must go on all the same.
        if File::create(self.root.join(MARKER)).is_ok() {
            sync_directory(&self.root).ok();
        }
    }

    pub fn is_owed(&self) -> bool {
        self.due.is_some()
    }

    pub fn is_due(&self) -> bool {
        self.due.is_some_and(|due| due <= Instant::now())
    }

    fn postpone(&mut self) {
        self.due = Some(Instant::now() + self.delay);
    }

    /// It is due again after the delay, unless this rewrite finishes it.
    pub fn begin(&mut self) {
        self.began = Some(Instant::now());
        self.postpone();
    }

    pub fn give_up(&mut self) {
        self.began = None;
    }

    /// Call it after a rewrite. The next is put off, so that they take a small share of the time.
    pub fn finish(&mut self) {
        let Some(began) = self.began.take() else { return };
        tracing::info!(seconds = began.elapsed().as_secs_f64(), "deleted records erased");
        fs::remove_file(self.root.join(MARKER)).ok();
        self.due = None;
        self.delay = (100 * began.elapsed()).clamp(LEAST_DELAY, MOST_DELAY);
    }
}
