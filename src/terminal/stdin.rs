//! Standard input, some of which may have been read ahead.
//!
//! In a pipeline, the command that writes to this one may hold the data directory, and cannot
//! finish with it unless its output is taken.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, Write};

use parking_lot::Mutex;

static READ_AHEAD: Mutex<Option<File>> = Mutex::new(None);

/// Waits for some input, and keeps it for [`open`]. Says whether there was any.
pub fn read_ahead() -> io::Result<bool> {
    let mut input = io::stdin().lock();
    let bytes = input.fill_buf()?;
    let mut read_ahead = READ_AHEAD.lock();
    let file = match &mut *read_ahead {
        Some(file) => file,
        None => read_ahead.insert(tempfile::tempfile()?),
    };
    file.write_all(bytes)?;
    let length = bytes.len();
    input.consume(length);
    Ok(length > 0)
}

pub fn open() -> io::Result<Box<dyn Read + Send>> {
    let Some(mut file) = READ_AHEAD.lock().take() else { return Ok(Box::new(io::stdin())) };
    file.rewind()?;
    Ok(Box::new(file.chain(io::stdin())))
}
