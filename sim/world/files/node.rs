//! File system nodes. A node that mirrors a real file or directory reads it on first access.

use std::{
    cell::{Cell, RefCell, RefMut},
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use super::{Files, Result};
use crate::{
    scenario::limits::MAX_COPIED_BYTES,
    world::{Errno, START_UNIX_MS},
};

pub const READ: u32 = 0o400;
pub const WRITE: u32 = 0o200;
pub const EXECUTE: u32 = 0o100;

/// No other node has this number.
pub const NULL_DEVICE_INODE: u64 = 0;

/// A file's content, shared copy-on-write.
pub type Bytes = Rc<Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Directory,
    Symlink,
    NullDevice,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stat {
    pub kind: FileKind,
    pub size: u64,
    /// The permission bits.
    pub mode: u32,
    pub inode: u64,
    /// Milliseconds since 1970. No two changes share a time.
    pub modified: f64,
    pub created: f64,
}

pub struct Node {
    pub inode: u64,
    pub mode: Cell<u32>,
    pub modified: Cell<f64>,
    pub created: f64,
    pub body: NodeContent,
    /// The real file or directory whose content has not been read yet.
    pub unloaded_mirror: RefCell<Option<Mirror>>,
}

pub enum NodeContent {
    File(RefCell<Bytes>),
    Directory(RefCell<Children>),
    Symlink(String),
}

/// Keyed by name, in lower case where the platform ignores case.
pub type Children = BTreeMap<String, Child>;

#[derive(Clone)]
pub struct Child {
    pub name: Rc<str>,
    pub node: Rc<Node>,
}

pub struct Mirror {
    pub real: PathBuf,
    /// Real symlinks are followed only to targets inside this directory.
    pub root_directory: Rc<Path>,
}

impl NodeContent {
    pub fn file(bytes: Vec<u8>) -> Self {
        Self::File(RefCell::new(Rc::new(bytes)))
    }

    pub fn directory() -> Self {
        Self::Directory(RefCell::default())
    }
}

impl Node {
    pub fn kind(&self) -> FileKind {
        match self.body {
            NodeContent::File(_) if self.inode == NULL_DEVICE_INODE => FileKind::NullDevice,
            NodeContent::File(_) => FileKind::File,
            NodeContent::Directory(_) => FileKind::Directory,
            NodeContent::Symlink(_) => FileKind::Symlink,
        }
    }

    pub fn is_directory(&self) -> bool {
        self.kind() == FileKind::Directory
    }

    pub fn check_access(&self, access: u32) -> Result<()> {
        (self.mode.get() & access == access).ok_or(Errno::Access)
    }

    pub fn bytes(&self) -> Result<RefMut<'_, Bytes>> {
        let NodeContent::File(bytes) = &self.body else { return Err(Errno::IsDirectory) };
        if let Some(Mirror { real, .. }) = &*self.unloaded_mirror.borrow() {
            if fs::metadata(real).is_ok_and(|real| real.len() > MAX_COPIED_BYTES) {
                return Err(Errno::NoMemory);
            }
            bytes.replace(Rc::new(fs::read(real).map_err(|_| Errno::Access)?));
        }
        self.unloaded_mirror.take();
        Ok(bytes.borrow_mut())
    }

    pub fn stat(&self) -> Stat {
        let size = match (&self.body, &*self.unloaded_mirror.borrow()) {
            (NodeContent::File(_), Some(mirror)) => fs::metadata(&mirror.real).map_or(0, |real| real.len()),
            (NodeContent::File(bytes), None) => bytes.borrow().len() as u64,
            (NodeContent::Directory(_), _) => 4096,
            (NodeContent::Symlink(target), _) => target.len() as u64,
        };
        let Self { inode, created, .. } = *self;
        Stat { kind: self.kind(), size, mode: self.mode.get(), inode, modified: self.modified.get(), created }
    }
}

impl Files {
    pub(super) fn new_node(&self, body: NodeContent) -> Node {
        Node::new(self.last_inode.replace(self.last_inode.get() + 1) + 1, self.next_timestamp(), body)
    }

    /// Its times and mode are fixed, so that a run does not depend on how the real one was checked out.
    pub(super) fn create_mirror_node(&self, mirror: Mirror, is_directory: bool) -> Node {
        let body = if is_directory { NodeContent::directory() } else { NodeContent::file(Vec::new()) };
        let node = Node::new(self.last_inode.replace(self.last_inode.get() + 1) + 1, START_UNIX_MS as f64, body);
        Node { unloaded_mirror: RefCell::new(Some(mirror)), ..node }
    }

    pub(super) fn children<'a>(&self, node: &'a Node) -> Result<RefMut<'a, Children>> {
        let NodeContent::Directory(children) = &node.body else { return Err(Errno::NotDirectory) };
        let mut children = children.borrow_mut();
        if let Some(mirror) = node.unloaded_mirror.take() {
            for (name, real, is_directory) in mirror.entries() {
                let node = self
                    .create_mirror_node(Mirror { real, root_directory: mirror.root_directory.clone() }, is_directory);
                children.insert(self.normalize_name(&name).into(), Child { name: name.into(), node: Rc::new(node) });
            }
        }
        Ok(children)
    }
}

impl Node {
    pub fn new(inode: u64, time: f64, body: NodeContent) -> Self {
        let mode = match body {
            NodeContent::File(_) => 0o644,
            NodeContent::Directory(_) => 0o755,
            NodeContent::Symlink(_) => 0o777,
        };
        Self { inode, mode: mode.into(), modified: time.into(), created: time, body, unloaded_mirror: None.into() }
    }
}

impl Mirror {
    pub fn new(real: PathBuf) -> Self {
        Self { root_directory: real.as_path().into(), real }
    }

    /// Lists each regular file and directory as `(name, real_path, is_directory)`, sorted by name.
    fn entries(&self) -> Vec<(String, PathBuf, bool)> {
        let describe = |entry: fs::DirEntry| {
            let (mut real, mut kind) = (entry.path(), entry.file_type().ok()?);
            if kind.is_symlink() {
                // A link to an ancestor would make the tree endless.
                let is_allowed =
                    |target: &PathBuf| target.starts_with(&self.root_directory) && !self.real.starts_with(target);
                real = real.canonicalize().ok().filter(is_allowed)?;
                kind = real.metadata().ok()?.file_type();
            }
            (kind.is_dir() || kind.is_file()).then_some((entry.file_name().into_string().ok()?, real, kind.is_dir()))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.real).into_iter().flatten().flatten().filter_map(describe).collect();
        entries.sort();
        entries
    }
}
