//! Open file descriptions.

use std::{cell::Cell, rc::Rc};

use super::{
    Bytes, ChangeKind, FileKind, Files, Result, Stat,
    lookup::LookupMode,
    node::{Node, NodeContent, READ, WRITE},
};
use crate::world::Errno;

/// The bytes that programs can add to the disk. It prevents a runaway writer from exhausting real memory.
pub(super) const DISK_BYTES: usize = 1 << 29;

#[derive(Clone, Copy, Debug, Default)]
pub struct OpenMode {
    pub read: bool,
    pub write: bool,
    /// The permission bits of a file that has to be made. Without them it must exist.
    pub create: Option<u32>,
    pub requires_directory: bool,
    pub exclusive: bool,
    pub no_follow: bool,
    pub truncate: bool,
    pub append: bool,
}

/// An open file. It remains valid when its path is renamed or removed.
pub struct OpenFile {
    node: Rc<Node>,
    mode: OpenMode,
    position: Cell<usize>,
    /// The real path that it was opened at.
    pub path: String,
}

impl Files {
    pub fn open(&self, path: &str, mode: OpenMode) -> Result<OpenFile> {
        let location = self
            .locate(path, if mode.exclusive || mode.no_follow { LookupMode::NoFollow } else { LookupMode::Follow })?;
        let node = match (&location.node, mode.create) {
            (Some(_), Some(_)) if mode.exclusive => return Err(Errno::Exists),
            (Some(node), _) if matches!(node.body, NodeContent::Symlink(_)) => return Err(Errno::Loop),
            (Some(node), _) if mode.requires_directory && !node.is_directory() => return Err(Errno::NotDirectory),
            (Some(node), _) if node.is_directory() && mode.write => return Err(Errno::IsDirectory),
            (Some(node), _) => {
                node.check_access(if mode.read { READ } else { 0 } | if mode.write { WRITE } else { 0 })?;
                node.clone()
            }
            (None, None) => return Err(Errno::NoEntry),
            (None, Some(_)) if path.ends_with(|c| self.style.is_separator(c)) => return Err(Errno::IsDirectory),
            (None, Some(bits)) => self.create(&location, NodeContent::file(Vec::new()), bits)?,
        };
        let file = OpenFile { node, mode, position: Cell::new(0), path: self.get_real_path(&location) };
        if mode.truncate && mode.write && location.node.is_some() {
            self.truncate(&file, 0)?;
        }
        Ok(file)
    }

    /// Makes or replaces a file, in a directory that exists.
    pub fn write(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let mode = OpenMode { write: true, create: Some(0o666), truncate: true, ..OpenMode::default() };
        self.write_at(&self.open(path, mode)?, None, bytes)
    }

    /// Writes `data` at `offset`. If that is `None`, writes at the file's position and advances it.
    pub fn write_at(&self, file: &OpenFile, offset: Option<usize>, data: &[u8]) -> Result<()> {
        // An empty write does not update the modification time.
        if data.is_empty() && file.mode.write {
            return Ok(());
        }
        self.modify_content(file, |bytes| {
            let start = if file.mode.append { bytes.len() } else { offset.unwrap_or(file.position.get()) };
            let end = start.saturating_add(data.len());
            self.resize(bytes, end.max(bytes.len()))?;
            bytes[start..end].copy_from_slice(data);
            if offset.is_none() {
                file.position.set(end);
            }
            Ok(())
        })
    }

    pub fn truncate(&self, file: &OpenFile, length: usize) -> Result<()> {
        self.modify_content(file, |bytes| self.resize(bytes, length))
    }

    fn resize(&self, bytes: &mut Vec<u8>, length: usize) -> Result<()> {
        self.free_bytes.set((self.free_bytes.get() + bytes.len()).checked_sub(length).ok_or(Errno::NoSpace)?);
        bytes.resize(length, 0);
        if length < bytes.capacity() / 2 {
            bytes.shrink_to_fit();
        }
        Ok(())
    }

    fn modify_content(&self, file: &OpenFile, edit: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        if !file.mode.write {
            return Err(Errno::BadDescriptor);
        }
        if file.node.kind() == FileKind::NullDevice {
            return Ok(());
        }
        edit(Bytes::make_mut(&mut *file.node.bytes()?))?;
        file.node.modified.set(self.next_timestamp());
        self.notify(ChangeKind::Content, || file.path.clone());
        Ok(())
    }
}

impl OpenFile {
    pub fn stat(&self) -> Stat {
        self.node.stat()
    }

    /// Reads up to `length` bytes at `offset`. If that is `None`, reads at the file's position and advances it.
    pub fn read_at(&self, offset: Option<usize>, length: usize) -> Result<Vec<u8>> {
        if !self.mode.read {
            return Err(Errno::BadDescriptor);
        }
        let bytes = self.node.bytes()?;
        let rest = bytes.get(offset.unwrap_or(self.position.get())..).unwrap_or_default();
        let chunk = &rest[..length.min(rest.len())];
        if offset.is_none() {
            self.position.set(self.position.get() + chunk.len());
        }
        Ok(chunk.to_vec())
    }
}
