//! Directory tree mutations: by programs, with permission checks, and by the scenario, without them.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use super::{
    ChangeKind, Files, Result,
    lookup::{Location, LookupMode},
    node::{Mirror, Node, NodeContent, WRITE},
};
use crate::world::Errno;

const UMASK: u32 = 0o022;

/// The content that [`Files::put`] creates.
pub enum Content<'a> {
    File(Vec<u8>),
    Executable(Vec<u8>),
    Directory,
    UnreadableDirectory,
    Symlink(String),
    /// A lazily read copy of a real file or directory. Writes never reach the original.
    Copy(&'a Path),
}

impl Files {
    pub fn make_dir(&self, path: &str, mode: u32) -> Result<()> {
        self.create(&self.locate(path, LookupMode::NoFollow)?, NodeContent::directory(), mode).map(drop)
    }

    /// Returns the outermost directory that had to be made.
    pub fn make_dir_all(&self, path: &str, mode: u32) -> Result<Option<String>> {
        let parent = self.style.dirname(path);
        match self.make_dir(path, mode) {
            Ok(()) => Ok(Some(path.into())),
            Err(Errno::Exists) if self.find(path, LookupMode::Follow)?.is_directory() => Ok(None),
            Err(Errno::NoEntry) if parent != path && !path.is_empty() => {
                let first = self.make_dir_all(parent, mode)?;
                match self.make_dir(path, mode) {
                    Err(Errno::Exists) if self.is_directory(path) => Ok(first),
                    result => result.map(|()| first.or(Some(path.into()))),
                }
            }
            Err(errno) => Err(errno),
        }
    }

    pub fn symlink(&self, target: &str, path: &str) -> Result<()> {
        self.create(&self.locate_for_link(path)?, NodeContent::Symlink(target.into()), 0o777).map(drop)
    }

    /// A trailing slash requires a directory, so it is an error for a new link.
    fn locate_for_link(&self, path: &str) -> Result<Location> {
        let name = path.trim_end_matches(|c| self.style.is_separator(c));
        let location = self.locate(name, LookupMode::NoFollow)?;
        if name != path { location.require_node().and(Err(Errno::Exists)) } else { Ok(location) }
    }

    pub fn hard_link(&self, existing: &str, path: &str) -> Result<()> {
        let (node, location) = (self.find(existing, LookupMode::NoFollow)?, self.locate_for_link(path)?);
        require_absent(&location)?;
        if node.is_directory() {
            return Err(Errno::NotPermitted);
        }
        self.insert_entry(&location, &location.name, node)
    }

    pub fn unlink(&self, path: &str) -> Result<()> {
        let location = self.locate(path, LookupMode::NoFollow)?;
        if location.require_node()?.is_directory() {
            return Err(Errno::IsDirectory);
        }
        location.parent.check_access(WRITE)?;
        self.detach(&location)?;
        self.reclaim_disk_space(location.node);
        Ok(())
    }

    /// Frees a file's disk space if `node` is the last reference to it.
    fn reclaim_disk_space(&self, node: Option<Rc<Node>>) {
        if let Some(Node { body: NodeContent::File(bytes), .. }) = node.and_then(Rc::into_inner) {
            self.free_bytes.set(self.free_bytes.get() + bytes.borrow().len());
        }
    }

    pub fn remove_dir(&self, path: &str) -> Result<()> {
        let location = self.locate(path, LookupMode::NoFollow)?;
        let is_empty = self.children(location.require_node()?)?.is_empty();
        if self.style.basename(path) == "." {
            return Err(Errno::Invalid);
        }
        location.parent.check_access(WRITE)?;
        if is_empty { self.detach(&location) } else { Err(Errno::NotEmpty) }
    }

    /// Removes a file, or a directory and all in it.
    pub fn remove_all(&self, path: &str) -> Result<()> {
        if !self.find(path, LookupMode::NoFollow)?.is_directory() {
            return self.unlink(path);
        }
        if self.remove_dir(path).is_ok() {
            return Ok(());
        }
        for entry in self.read_dir(path)? {
            self.remove_all(&format!("{path}/{}", entry.name))?;
        }
        self.remove_dir(path)
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let (source, target) = (self.locate(from, LookupMode::NoFollow)?, self.locate(to, LookupMode::NoFollow)?);
        if [from, to].iter().any(|path| matches!(self.style.basename(path), "." | "..")) {
            return Err(Errno::Busy);
        }
        let node = source.require_node()?;
        if !node.is_directory() && to.ends_with(|c| self.style.is_separator(c)) {
            return Err(Errno::NotDirectory);
        }
        source.parent.check_access(WRITE)?;
        target.parent.check_access(WRITE)?;
        if source.name.is_empty() || target.ancestors.iter().any(|directory| Rc::ptr_eq(&directory.node, node)) {
            return Err(Errno::Invalid);
        }
        match &target.node {
            Some(old) if Rc::ptr_eq(old, node) => {}
            Some(old) if node.is_directory() && !self.children(old)?.is_empty() => return Err(Errno::NotEmpty),
            Some(old) if !node.is_directory() && old.is_directory() => return Err(Errno::IsDirectory),
            _ => {}
        }
        self.detach(&source)?;
        // A rename may change nothing but the letter case.
        let requested_name = self.style.basename(to);
        let name = if self.normalize_name(requested_name) == self.normalize_name(&target.name) {
            requested_name
        } else {
            &target.name
        };
        self.insert_entry(&target, name, node.clone())?;
        self.reclaim_disk_space(target.node);
        Ok(())
    }

    pub fn set_mode(&self, path: &str, mode: u32) -> Result<()> {
        self.update_metadata(path, |node| node.mode.set(mode & 0o7777))
    }

    pub fn set_modified(&self, path: &str, time: f64) -> Result<()> {
        self.update_metadata(path, |node| node.modified.set(time))
    }

    /// Creates or replaces `path`, and creates its parent directories. An existing directory keeps its entries.
    pub fn put(&self, path: &str, content: Content) -> Result<()> {
        let mut location = self.locate(path, LookupMode::Force)?;
        if let Content::File(_) = content
            && location.node.as_ref().is_some_and(|node| matches!(node.body, NodeContent::Symlink(_)))
        {
            location = self.locate(path, LookupMode::Follow).unwrap_or(location);
        }
        let mode = match content {
            Content::Executable(_) | Content::Directory => Some(0o755),
            Content::UnreadableDirectory => Some(0),
            _ => None,
        };
        let node = match (content, &location.node) {
            (Content::Directory | Content::UnreadableDirectory, Some(old)) if old.is_directory() => old.clone(),
            (Content::Directory | Content::UnreadableDirectory, _) => Rc::new(self.new_node(NodeContent::directory())),
            (Content::File(bytes), Some(old)) if matches!(old.body, NodeContent::File(_)) => {
                *old.bytes()? = Rc::new(bytes);
                old.modified.set(self.next_timestamp());
                old.clone()
            }
            (Content::File(bytes) | Content::Executable(bytes), _) => Rc::new(self.new_node(NodeContent::file(bytes))),
            (Content::Symlink(target), _) => Rc::new(self.new_node(NodeContent::Symlink(target))),
            (Content::Copy(real), _) => self.load_mirror(real)?,
        };
        if let Some(mode) = mode {
            node.mode.set(mode);
        }
        if location.node.as_ref().is_some_and(|old| Rc::ptr_eq(old, &node)) {
            self.notify(ChangeKind::Content, || self.get_real_path(&location));
            return Ok(());
        }
        self.insert_entry(&location, &location.name, node)
    }

    /// Like [`Content::Copy`] for a directory whose path has no symlinks, but without accessing the real disk.
    pub fn mount(&self, path: &str, real: PathBuf) -> Result<()> {
        let lookup_count = self.lookup_count.get();
        let location = self.locate(path, LookupMode::Force)?;
        self.lookup_count.set(lookup_count);
        self.attach(&location.parent, &location.name, Rc::new(self.create_mirror_node(Mirror::new(real), true)))
            .map(drop)
    }

    /// Removes `path` without permission checks.
    pub fn force_remove(&self, path: &str) -> Result<()> {
        if let Err(errno @ (Errno::NoEntry | Errno::NotDirectory)) = self.find(path, LookupMode::NoFollow) {
            return Err(errno);
        }
        self.detach(&self.locate(path, LookupMode::Force)?)
    }

    fn load_mirror(&self, real: &Path) -> Result<Rc<Node>> {
        let real = real.canonicalize().map_err(|_| Errno::NoEntry)?;
        let is_directory = real.is_dir();
        Ok(Rc::new(self.create_mirror_node(Mirror::new(real), is_directory)))
    }

    pub(super) fn create(&self, location: &Location, body: NodeContent, mode: u32) -> Result<Rc<Node>> {
        require_absent(location)?;
        let node = Rc::new(self.new_node(body));
        if !matches!(node.body, NodeContent::Symlink(_)) {
            node.mode.set(mode & 0o7777 & !UMASK);
        }
        self.insert_entry(location, &location.name, node.clone())?;
        Ok(node)
    }

    fn insert_entry(&self, location: &Location, name: &str, node: Rc<Node>) -> Result<()> {
        self.attach(&location.parent, name, node)?;
        self.notify(ChangeKind::Entry, || self.get_real_path(location));
        Ok(())
    }

    fn detach(&self, location: &Location) -> Result<()> {
        self.children(&location.parent)?.remove(&*self.normalize_name(&location.name)).ok_or(Errno::NoEntry)?;
        location.parent.modified.set(self.next_timestamp());
        self.notify(ChangeKind::Entry, || self.get_real_path(location));
        Ok(())
    }

    fn update_metadata(&self, path: &str, change: impl FnOnce(&Node)) -> Result<()> {
        let location = self.locate(path, LookupMode::Follow)?;
        change(location.require_node()?);
        self.notify(ChangeKind::Content, || self.get_real_path(&location));
        Ok(())
    }
}

fn require_absent(location: &Location) -> Result<()> {
    if location.node.is_some() { Err(Errno::Exists) } else { location.parent.check_access(WRITE) }
}
