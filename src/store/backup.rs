//! A whole data directory as one file: eight magic bytes, then pieces. A piece is a little-endian
//! u32 length and a stored value: its number, from 0, and its contents.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use uuid::Uuid;

use super::counter::{COUNTER, Counter, RESTORING};
use super::directory::{
    DATABASE, Directory, SAMPLES, create_private, segment_path, sync_directory,
};
use super::tree::Tree;
use super::{SegmentState, Store, Table, codec};
use crate::error::{Error, Result, refuse};

const MAGIC: &[u8; 8] = b"PERCEPTB";
const PIECE_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
enum Piece {
    /// Keys and their chunks.
    Entries(Vec<(ByteBuf, ByteBuf)>),
    /// The next bytes of a segment or a log.
    File(Uuid, ByteBuf),
    End,
}

impl Store {
    /// Sends the state of this moment, while calls go on changing it. No file is erased until `check`
    /// has returned too.
    pub fn back_up(
        &self,
        send: &mut dyn FnMut(Vec<u8>) -> Result<()>,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.backups.fetch_add(1, SeqCst);
        let sent = self.send_pieces(send).and_then(|()| check());
        self.backups.fetch_sub(1, SeqCst);
        sent.and(self.erase_deleted())
    }

    fn send_pieces(&self, send: &mut dyn FnMut(Vec<u8>) -> Result<()>) -> Result<()> {
        // What has been deleted stays out of it, unless the disk is too full to remove it.
        self.records.collect_garbage().ok();
        let (mut snapshot, files) = self.records.snapshot(|| self.live_files());
        send(MAGIC.into())?;
        let mut count = 0u64;
        let mut send = |piece: Piece| {
            let mut bytes = Vec::new();
            codec::append(&(count, piece), &mut bytes)?;
            count += 1;
            send([&(bytes.len() as u32).to_le_bytes()[..], &bytes].concat())
        };
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while let Some((key, chunk)) = snapshot.next()? {
            bytes += key.len() + chunk.len();
            entries.push((ByteBuf::from(&key[..]), ByteBuf::from(&chunk[..])));
            if bytes >= PIECE_BYTES {
                send(Piece::Entries(std::mem::take(&mut entries)))?;
                bytes = 0;
            }
        }
        send(Piece::Entries(entries))?;
        drop(snapshot);
        for (id, length) in files? {
            let mut file = File::open(segment_path(&self.directory.samples(), id))?.take(length);
            for _ in 0..length.div_ceil(PIECE_BYTES as u64).max(1) {
                let mut data = Vec::with_capacity(PIECE_BYTES.min(length as usize));
                file.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut data)?;
                send(Piece::File(id, data.into()))?;
            }
        }
        send(Piece::End)
    }

    /// With their lengths, since logs go on growing.
    fn live_files(&self) -> Result<Vec<(Uuid, u64)>> {
        let mut files = Vec::new();
        for id in self.directory.segments()? {
            if let Some(SegmentState::Live) = self.records.get(&Table::segments().at(id))? {
                files.push((id, fs::metadata(segment_path(&self.directory.samples(), id))?.len()));
            }
        }
        Ok(files)
    }
}

/// Fills a directory that is new or empty. If that fails, it is left empty.
pub fn restore(mut backup: impl Read, root: &Path) -> Result<()> {
    let mut magic = Vec::new();
    backup.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
    if magic != MAGIC {
        refuse!(Error::NotReady("it is not a file from `perceptd backup`".into()));
    }
    let in_use = || {
        Error::AlreadyExists(format!(
            "{} is not empty; restore into a new directory",
            root.display()
        ))
    };
    if !is_unused(root) {
        refuse!(in_use());
    }
    let directory = Directory::lock(root)?.ok_or_else(in_use)?;
    // Another process may have used it before the lock was ours.
    if !is_unused(root) {
        refuse!(in_use());
    }
    fill(backup, root, &directory).inspect_err(|_| {
        if remove_data(root).is_ok() {
            [COUNTER, "format"].iter().for_each(|name| _ = fs::remove_file(root.join(name)));
        }
    })
}

/// Whether it holds nothing, or only what a restore left when it was cut off.
fn is_unused(root: &Path) -> bool {
    if root.join(COUNTER).exists()
        && Counter::open(root).is_ok_and(|counter| counter.commits() == RESTORING)
    {
        return true;
    }
    let Ok(mut entries) = fs::read_dir(root) else { return true };
    entries.all(|entry| match entry.as_ref().map(fs::DirEntry::file_name) {
        Ok(name) if name == SAMPLES => {
            fs::read_dir(root.join(SAMPLES)).is_ok_and(|mut files| files.next().is_none())
        }
        Ok(name) => name == "lost+found" || name == "format" || name == COUNTER,
        Err(_) => false,
    })
}

fn remove_data(root: &Path) -> Result<()> {
    for name in [DATABASE, SAMPLES] {
        if root.join(name).exists() {
            fs::remove_dir_all(root.join(name))?;
        }
    }
    Ok(())
}

fn fill(mut backup: impl Read, root: &Path, directory: &Directory) -> Result<()> {
    // No server will take a restore that was cut off for a whole one.
    let mut counter = Counter::open(root)?;
    counter.set(RESTORING)?;
    remove_data(root)?;
    create_private(&directory.samples())?;
    let tree = Tree::open(&root.join(DATABASE))?;
    for count in 0.. {
        let (number, piece) = read_piece(&mut backup)?;
        if number != count {
            refuse!(Error::Damaged("the backup lacks some pieces".into()));
        }
        match piece {
            Piece::Entries(entries) => {
                for (key, chunk) in entries {
                    tree.set(&key, Some(chunk[..].into()))?;
                }
            }
            Piece::File(id, data) => {
                let path = segment_path(&directory.samples(), id);
                File::options().create(true).append(true).open(path)?.write_all(&data)?;
            }
            Piece::End => break,
        }
    }
    for id in directory.segments()? {
        File::open(segment_path(&directory.samples(), id))?.sync_data()?;
    }
    sync_directory(&directory.samples())?;
    let ledger = tree.audit()?;
    tree.flush().and_then(|()| tree.sync()).and_then(|()| directory.sync())?;
    counter.set(ledger.commits).and(tree.close())
}

fn read_piece(backup: &mut impl Read) -> Result<(u64, Piece)> {
    let mut read = |length: usize| {
        let mut bytes = vec![0; length.min(4 * PIECE_BYTES)];
        match backup.read_exact(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                Err(Error::Damaged("the backup is cut short".into()))
            }
            read => Ok(read.map(|()| bytes)?),
        }
    };
    let length: u32 = bytemuck::pod_read_unaligned(&read(4)?);
    codec::decode(&read(length as usize)?)
}
