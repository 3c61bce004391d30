//! The virtual file system. Relative paths start at the host's own directory.

mod edit;
mod lookup;
mod node;
mod open;
#[cfg(test)]
mod tests;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    ops::Bound::{Excluded, Included},
    rc::Rc,
};

use super::{Clock, Errno, PathStyle, START_UNIX_MS};
pub use edit::Content;
use lookup::LookupMode;
pub use node::{Bytes, EXECUTE, FileKind, READ, Stat, WRITE};
use node::{Node, NodeContent};
pub use open::{OpenFile, OpenMode};

type Result<T> = std::result::Result<T, Errno>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirEntry {
    pub name: Rc<str>,
    /// A symlink is not followed.
    pub kind: FileKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// The path was created or removed.
    Entry,
    /// Its content, mode or times changed.
    Content,
}

/// Called synchronously with the real path of each change.
type Watcher = Rc<dyn Fn(ChangeKind, &str)>;

pub struct Files {
    style: PathStyle,
    ignores_case: bool,
    cwd: String,
    clock: Rc<Clock>,
    /// On Windows its children are the drives.
    root: Rc<Node>,
    /// The bytes that are left.
    free_bytes: Cell<usize>,
    last_inode: Cell<u64>,
    last_timestamp: Cell<f64>,
    watchers: RefCell<BTreeMap<u32, Watcher>>,
    last_watcher_id: Cell<u32>,
    /// The path lookups so far, except those of [`Self::mount`].
    pub(super) lookup_count: Cell<u64>,
}

impl Files {
    pub fn new(style: PathStyle, ignores_case: bool, cwd: String, clock: Rc<Clock>) -> Self {
        Self {
            style,
            ignores_case,
            cwd,
            clock,
            root: Rc::new(Node::new(1, START_UNIX_MS as f64, NodeContent::directory())),
            free_bytes: Cell::new(open::DISK_BYTES),
            last_inode: Cell::new(1),
            last_timestamp: Cell::new(0.0),
            watchers: RefCell::default(),
            last_watcher_id: Cell::new(0),
            lookup_count: Cell::new(0),
        }
    }

    pub fn stat(&self, path: &str) -> Result<Stat> {
        Ok(self.find(path, LookupMode::Follow)?.stat())
    }

    /// Like `stat`, but does not follow a final symlink.
    pub fn lstat(&self, path: &str) -> Result<Stat> {
        Ok(self.find(path, LookupMode::NoFollow)?.stat())
    }

    pub fn is_directory(&self, path: &str) -> bool {
        self.find(path, LookupMode::Follow).is_ok_and(|node| node.is_directory())
    }

    /// `access` is any of [`READ`], [`WRITE`] and [`EXECUTE`].
    pub fn access(&self, path: &str, access: u32) -> Result<()> {
        self.find(path, LookupMode::Follow)?.check_access(access)
    }

    /// Without symlinks, and with each name in the case it was made with.
    pub fn realpath(&self, path: &str) -> Result<String> {
        let location = self.locate(path, LookupMode::Follow)?;
        location.require_node()?;
        Ok(self.get_real_path(&location))
    }

    pub fn read(&self, path: &str) -> Result<Bytes> {
        let node = self.find(path, LookupMode::Follow)?;
        node.check_access(READ)?;
        Ok(node.bytes()?.clone())
    }

    /// Reads a file without permission checks.
    pub(super) fn read_unchecked(&self, path: &str) -> Option<Bytes> {
        Some(self.find(path, LookupMode::Inspect).ok()?.bytes().ok()?.clone())
    }

    pub fn read_link(&self, path: &str) -> Result<String> {
        match &self.find(path, LookupMode::NoFollow)?.body {
            NodeContent::Symlink(target) => Ok(target.clone()),
            _ => Err(Errno::Invalid),
        }
    }

    /// The names in `directory` that start with a dot, in lower case if the platform ignores case. Empty for a
    /// non-directory.
    pub fn list_dotfiles(&self, directory: &str) -> Vec<String> {
        let list_hidden_names = |node: Rc<Node>| {
            let children = self.children(&node)?;
            Ok(children.range::<str, _>((Included("."), Excluded("/"))).map(|(key, _)| key.clone()).collect())
        };
        self.find(directory, LookupMode::Follow).and_then(list_hidden_names).unwrap_or_default()
    }

    /// Sorted by name.
    pub fn read_dir(&self, path: &str) -> Result<Vec<DirEntry>> {
        let node = self.find(path, LookupMode::Follow)?;
        let children = self.children(&node)?;
        node.check_access(READ)?;
        let mut entries: Vec<_> =
            children.values().map(|child| DirEntry { name: child.name.clone(), kind: child.node.kind() }).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// The watcher is called inside the call that makes each change. Returns the id for [`Self::unwatch`].
    pub fn watch(&self, watcher: impl Fn(ChangeKind, &str) + 'static) -> u32 {
        let id = self.last_watcher_id.replace(self.last_watcher_id.get() + 1);
        self.watchers.borrow_mut().insert(id, Rc::new(watcher));
        id
    }

    pub fn unwatch(&self, id: u32) {
        let _watcher = self.watchers.borrow_mut().remove(&id);
    }

    pub(super) fn has_watchers(&self) -> bool {
        !self.watchers.borrow().is_empty()
    }

    pub(super) fn drop_watchers(&self) {
        drop(self.watchers.take());
    }

    fn notify(&self, kind: ChangeKind, path: impl FnOnce() -> String) {
        let watchers: Vec<Watcher> = self.watchers.borrow().values().cloned().collect();
        if !watchers.is_empty() {
            let path = path();
            watchers.iter().for_each(|watcher| watcher(kind, &path));
        }
    }

    /// A strictly increasing modification time. Virtual time does not advance while code runs, but real file times
    /// would.
    fn next_timestamp(&self) -> f64 {
        const TIMESTAMP_INCREMENT_MS: f64 = 1.0 / 1024.0;
        let timestamp = (self.clock.unix_millis() as f64).max(self.last_timestamp.get() + TIMESTAMP_INCREMENT_MS);
        self.last_timestamp.set(timestamp);
        timestamp
    }
}
