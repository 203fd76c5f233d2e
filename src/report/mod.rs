//! `perceptd report`: one page about a model, which needs nothing but itself.

mod chart;
mod classes;
mod facts;
mod page;
mod regions;
mod trial;
mod weights;
mod widgets;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::facts::Facts;
use crate::client::Client;
use crate::files::FileOptions;
use crate::terminal::console::note;

#[derive(clap::Args)]
pub struct Report {
    model: String,
    /// Labelled rows to measure the versions on and, for a model of two numbers, to draw.
    pub file: Option<PathBuf>,
    /// The page to write.
    #[arg(short, long, default_value = "report.html", value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    reading: FileOptions,
}

impl Report {
    pub async fn run(self, client: &Client) -> Result<()> {
        let is_output = |path: &PathBuf| {
            path.canonicalize()
                .is_ok_and(|path| self.output.canonicalize().is_ok_and(|output| output == path))
        };
        ensure!(
            !self.file.as_ref().is_some_and(is_output),
            "the page would replace the file of rows; name another with -o"
        );
        let facts = Facts::gather(client, &self.model).await?;
        let trial = match &self.file {
            Some(path) => Some(trial::run(client, &facts, path, &self.reading).await?),
            None => None,
        };
        let (page, name) = (page::render(&facts, trial.as_ref()), self.output.display());
        // It shows words and values from the rows.
        let file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&self.output);
        file.and_then(|mut file| file.write_all(page.0.as_bytes()))
            .with_context(|| format!("cannot write {name}"))?;
        note(format_args!("wrote {name}"));
        Ok(())
    }
}
