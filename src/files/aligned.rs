//! Tables whose columns are set apart by any run of spaces, which are read as tab-separated.

use std::io::{self, BufRead, Cursor, Read};

use super::input::{Input, has_row};

/// Whether most lines have the same number of fields, of which at least half are numbers.
pub fn is_likely(head: &str) -> bool {
    let lines: Vec<_> = head.lines().filter(|line| has_row(line)).take(100).map(fields).collect();
    let Some(width) = lines.get(lines.len() / 2).map(Vec::len) else { return false };
    let is_usual = |fields: &&Vec<&str>| {
        let numbers = fields.iter().filter(|field| field.parse::<f64>().is_ok()).count();
        fields.len() == width && 2 * numbers >= width
    };
    // The first line may be a header.
    width > 1 && 10 * lines.iter().skip(1).filter(is_usual).count() >= 9 * (lines.len() - 1).max(1)
}

/// A field in double quotes may hold spaces.
fn fields(line: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let ends_field = move |c: char| {
        is_quoted ^= c == '"';
        !is_quoted && c.is_ascii_whitespace()
    };
    line.split(ends_field).filter(|field| !field.is_empty()).collect()
}

fn with_tabs(line: &str) -> String {
    if line.trim_start().starts_with('#') { "\n".into() } else { fields(line).join("\t") + "\n" }
}

pub fn as_tab_separated(input: Input) -> Input {
    let text =
        Box::new(io::BufReader::new(WithTabs { source: input.text, line: Cursor::default() }));
    Input { head: input.head.lines().map(with_tabs).collect(), text, ..input }
}

struct WithTabs {
    source: Box<dyn BufRead + Send>,
    line: Cursor<String>,
}

impl Read for WithTabs {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            let mut line = String::new();
            if self.source.read_line(&mut line)? > 0 {
                self.line = Cursor::new(with_tabs(&line));
            }
        }
        self.line.read(buffer)
    }
}
