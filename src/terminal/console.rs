//! Results go to standard output, and notes to standard error.

use std::io::{self, Write};

use anyhow::Result;

/// Unlike `println!`, it does not panic when the reader has gone.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn note(text: impl std::fmt::Display) {
    writeln!(io::stderr(), "{text}").ok();
}
