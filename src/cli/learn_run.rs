//! Lets `perceptd learn` go on where it was interrupted.
//!
//! Each call's request id is made of the run's id and a hash of all the rows up to its own. A run keeps
//! its id in a file until it has finished, so the next one's calls are retries as far as the rows agree.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::client::Client;
use crate::proto as pb;

pub struct LearnRun {
    id: Uuid,
    rows_so_far: Xxh3,
    /// Locked while the run lasts.
    marker: Option<(PathBuf, File)>,
}

#[derive(Serialize, Deserialize)]
struct Marker {
    run: Uuid,
    /// If more have been set aside since, a rollback has undone what the run taught.
    set_aside_rows: u64,
}

impl LearnRun {
    /// Where no marker can be kept, the run is a new one and cannot be resumed.
    pub fn begin(model_id: &str, set_aside_rows: u64, first_chunk: &[u8]) -> Self {
        let name =
            format!("{:016x}-{:016x}.json", xxh3_64(model_id.as_bytes()), xxh3_64(first_chunk));
        let new = Marker { run: Uuid::new_v4(), set_aside_rows };
        let mut run = Self { id: new.run, rows_so_far: Xxh3::new(), marker: None };
        if let Some(folder) = state_folder() {
            run.resume_or_mark(folder, &name, &new).ok();
        }
        run
    }

    fn resume_or_mark(&mut self, folder: PathBuf, name: &str, new: &Marker) -> io::Result<()> {
        fs::create_dir_all(&folder)?;
        let path = folder.join(name);
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        // Otherwise the run that wrote it is still going.
        file.try_lock()?;
        match serde_json::from_reader::<_, Marker>(&file) {
            Ok(old) if new.set_aside_rows <= old.set_aside_rows => self.id = old.run,
            _ => {
                file.set_len(0)?;
                file.rewind()?;
                file.write_all(&serde_json::to_vec(new)?)?;
            }
        }
        self.marker = Some((path, file));
        Ok(())
    }

    pub fn next_request_id(&mut self, chunk: &[u8]) -> String {
        self.rows_so_far.update(chunk);
        format!("learn-{}-{:016x}", self.id, self.rows_so_far.digest())
    }

    /// The same file can then be taught once more.
    pub fn finish(self) {
        if let Some((path, _lock)) = self.marker {
            fs::remove_file(path).ok();
        }
    }
}

/// 0 for a token that may teach but not list.
pub async fn set_aside_rows(client: &Client, model: &str) -> u64 {
    let mut request =
        pb::ListLearnedRowsRequest { model: model.into(), page_size: 1000, ..Default::default() };
    let mut rows = 0;
    while let Ok(page) = client.training().list_learned_rows(request.clone()).await {
        let page = page.into_inner();
        rows += page.days.iter().map(pb::LearnedDay::set_aside_rows).sum::<u64>();
        if page.next_page_token.is_empty() {
            break;
        }
        request.page_token = page.next_page_token;
    }
    rows
}

fn state_folder() -> Option<PathBuf> {
    let named =
        std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("perceptd/learn"))
}
