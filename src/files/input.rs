//! A file's bytes as UTF-8 text with plain line ends, and a look at its head.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use memchr::memchr;

use super::format::Splitter;
use super::{encoding, foreign};
use crate::data::Strings;

const BUFFER_BYTES: usize = 256 << 10;
const HEAD_BYTES: usize = 256 << 10;
/// Files with very long lines get a longer head.
const HEAD_LINES: usize = 50;
const MOST_LINE_BYTES: usize = 32 << 20;

pub const NOT_UTF8: &str = "it is not UTF-8 text; name its encoding, as in --encoding windows-1252 or --encoding shift_jis";

pub struct Input {
    /// The first lines, whole.
    pub head: String,
    /// Whether the head is all that there is.
    pub is_whole: bool,
    /// All of the file, from its start.
    pub text: Box<dyn BufRead + Send>,
    pub progress: ProgressBar,
}

impl Input {
    pub fn open(path: &Path, encoding: Option<&str>) -> Result<Self> {
        let (source, length): (Box<dyn Read + Send>, _) = if path == "-" {
            (crate::terminal::stdin::open()?, None)
        } else {
            let file = File::open(path)?;
            let length = Some(file.metadata()?.len()).filter(|&length| length > 0);
            (Box::new(file), length)
        };
        let style = ProgressStyle::with_template("reading {wide_bar} {bytes} at {bytes_per_sec}")?;
        let progress = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
        let progress = progress.with_style(style).with_finish(ProgressFinish::AndClear);

        let mut bytes = BufReader::with_capacity(BUFFER_BYTES, source);
        let is_gzip = bytes.fill_buf()?.starts_with(&[0x1f, 0x8b]);
        let bytes = progress.wrap_read(bytes);
        let bytes: Box<dyn Read + Send> =
            if is_gzip { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
        let mut bytes = BufReader::with_capacity(64 << 10, bytes);
        foreign::check_bytes(bytes.fill_buf()?)?;
        let encoding = encoding.map(|name| encoding::named(name, bytes.buffer())).transpose()?;
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        let mut text = BufReader::with_capacity(
            BUFFER_BYTES,
            PlainLineEnds::new(Undamaged { decoded, encoding }),
        );

        let (mut head, mut lines) = (Vec::new(), 0);
        while (head.len() < HEAD_BYTES || lines < HEAD_LINES)
            && head.len() < MOST_LINE_BYTES
            && text.read_until(b'\n', &mut head)? > 0
        {
            lines += 1;
        }
        let is_whole = text.fill_buf()?.is_empty();
        let head = String::from_utf8(head).map_err(|_| anyhow!(NOT_UTF8))?;
        ensure!(
            !head.contains('\0'),
            "it holds NUL bytes; remove them or, if it is UTF-16, pass --encoding utf-16le"
        );
        Ok(Self { text: Box::new(Cursor::new(head.clone()).chain(text)), head, is_whole, progress })
    }
}

/// A decoder puts U+FFFD in place of bytes that its encoding does not have.
struct Undamaged<R> {
    decoded: R,
    encoding: Option<&'static Encoding>,
}

impl<R: Read> Read for Undamaged<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoded.read(buffer)?;
        if let Some(encoding) = self.encoding
            && memchr::memmem::find(&buffer[..length], "\u{fffd}".as_bytes()).is_some()
        {
            let name = encoding.name();
            return Err(io::Error::other(format!(
                "it has bytes that are not {name}; name its real encoding in --encoding"
            )));
        }
        Ok(length)
    }
}

/// Turns CRLF and CR into LF and ends the last line, so that every format counts lines alike.
struct PlainLineEnds<R> {
    source: R,
    previous: u8,
    line_bytes: usize,
}

impl<R> PlainLineEnds<R> {
    fn new(source: R) -> Self {
        Self { source, previous: b'\n', line_bytes: 0 }
    }
}

impl<R: Read> Read for PlainLineEnds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let mut length = self.source.read(buffer)?;
            if length == 0 {
                let is_open =
                    !matches!(std::mem::replace(&mut self.previous, b'\n'), b'\n' | b'\r');
                return if is_open { (&b"\n"[..]).read(buffer) } else { Ok(0) };
            }
            let mut previous = std::mem::replace(&mut self.previous, buffer[length - 1]);
            if previous == b'\r' || memchr(b'\r', &buffer[..length]).is_some() {
                let mut kept = 0;
                for at in 0..length {
                    let byte = buffer[at];
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += usize::from((previous, byte) != (b'\r', b'\n'));
                    previous = byte;
                }
                length = kept;
            }
            self.line_bytes =
                if buffer[..length].contains(&b'\n') { 0 } else { self.line_bytes + length };
            if self.line_bytes > MOST_LINE_BYTES {
                return Err(io::Error::other("a line is over the limit of 32 MiB"));
            }
            if length > 0 {
                return Ok(length);
            }
        }
    }
}

/// Reads a line at a time, for formats that have a row on each.
pub struct Lines {
    text: Box<dyn BufRead + Send>,
    line: String,
    number: u64,
    is_row: fn(&str) -> bool,
}

impl Lines {
    pub fn new(input: Input) -> Self {
        Self { text: input.text, line: String::new(), number: 0, is_row: has_row }
    }

    /// For free text, which may begin with "#".
    pub fn with_comments_as_rows(input: Input) -> Self {
        Self { is_row: |line| !line.trim().is_empty(), ..Self::new(input) }
    }
}

impl Splitter for Lines {
    /// Skips blank lines and comments.
    fn split_row(&mut self, cells: &mut Strings) -> Result<bool> {
        loop {
            self.line.clear();
            self.number += 1;
            match self.text.read_line(&mut self.line) {
                Ok(0) => return Ok(false),
                // Files that were joined end to end may each begin with a byte-order mark.
                Ok(_)
                    if let line = self.line.trim_start_matches('\u{feff}')
                        && (self.is_row)(line) =>
                {
                    break cells.push(line.trim());
                }
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::InvalidData => bail!(NOT_UTF8),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(true)
    }

    fn line(&self) -> u64 {
        self.number
    }
}

pub fn has_row(line: &str) -> bool {
    let line = line.trim_start();
    !(line.is_empty() || line.starts_with('#') || line.starts_with("//"))
}
