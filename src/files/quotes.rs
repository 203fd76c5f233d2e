//! Notices the quoting mistakes that the csv crate forgives by silently merging lines.

use std::io::{self, BufRead, Read};

#[derive(Clone, Copy, PartialEq)]
enum State {
    FieldStart,
    Unquoted,
    Quoted,
    /// Just after a quote inside a quoted field: its end, or the first of a pair.
    Closing,
}

pub struct QuoteCheck {
    delimiter: u8,
    state: State,
    line: u64,
    opened_on: u64,
    pub quoted_fields: usize,
    /// Quoted fields with more text after their closing quote.
    pub overruns: usize,
}

impl QuoteCheck {
    pub fn new(delimiter: u8) -> Self {
        Self {
            delimiter,
            state: State::FieldStart,
            line: 1,
            opened_on: 0,
            quoted_fields: 0,
            overruns: 0,
        }
    }

    /// Takes the next bytes of a file, or none at its end.
    pub fn see(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some((_, before_last)) = bytes.split_last() else {
            return if self.state == State::Quoted { Err(self.runaway()) } else { Ok(()) };
        };
        let mut bytes = bytes;
        if matches!(self.state, State::FieldStart | State::Unquoted)
            && memchr::memchr(b'"', bytes).is_none()
        {
            self.line += memchr::memchr_iter(b'\n', before_last).count() as u64;
            bytes = &bytes[before_last.len()..];
        }
        for &byte in bytes {
            let ends_field = byte == self.delimiter || byte == b'\n';
            self.state = match (self.state, byte) {
                (State::FieldStart, b'"') => {
                    self.opened_on = self.line;
                    self.quoted_fields += 1;
                    State::Quoted
                }
                (State::Quoted, b'"') => State::Closing,
                (State::Quoted, _) | (State::Closing, b'"') => State::Quoted,
                _ if ends_field => State::FieldStart,
                (State::Closing, _) if self.line > self.opened_on && byte != b' ' => {
                    return Err(self.runaway());
                }
                (State::Closing, _) => {
                    self.overruns += 1;
                    State::Unquoted
                }
                _ => State::Unquoted,
            };
            self.line += u64::from(byte == b'\n');
        }
        // The whole field would have to be held in memory.
        if self.state == State::Quoted && self.line - self.opened_on > 100_000 {
            Err(self.runaway())
        } else {
            Ok(())
        }
    }

    fn runaway(&self) -> io::Error {
        io::Error::other(format!(
            "line {}: a quoted field is not closed properly; double any quotes inside it, or pass \
             --no-quotes if quotes are plain text",
            self.opened_on
        ))
    }
}

/// Checks what is read through it, if it has a check.
pub struct Checked(pub Box<dyn BufRead + Send>, pub Option<QuoteCheck>);

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.iter_mut().try_for_each(|check| check.see(&buffer[..length]))?;
        Ok(length)
    }
}
