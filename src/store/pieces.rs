//! Cuts what is written to it into pieces of one size.

use std::io::{self, Write};

use crate::error::{Error, Result};

pub struct Pieces<'a> {
    piece_bytes: usize,
    piece: Vec<u8>,
    send: &'a mut dyn FnMut(Vec<u8>) -> Result<()>,
    /// The cause of an `io::Error`, which an encoder would turn into text.
    fault: Option<Error>,
}

impl<'a> Pieces<'a> {
    pub fn new(piece_bytes: usize, send: &'a mut dyn FnMut(Vec<u8>) -> Result<()>) -> Self {
        Self { piece_bytes, piece: Vec::new(), send, fault: None }
    }

    /// Given how the writing went, returns the last piece, which has not been sent.
    pub fn finish(self, written: Result<()>) -> Result<Vec<u8>> {
        self.fault.map_or(written, Err).map(|()| self.piece)
    }
}

impl Write for Pieces<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.fault.is_none() && self.piece.len() == self.piece_bytes {
            let full = std::mem::replace(&mut self.piece, Vec::with_capacity(self.piece_bytes));
            self.fault = (self.send)(full).err();
        }
        if self.fault.is_some() {
            return Err(io::ErrorKind::Other.into());
        }
        let taken = bytes.len().min(self.piece_bytes - self.piece.len());
        self.piece.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
