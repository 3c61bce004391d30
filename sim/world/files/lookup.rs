//! Path lookup through directories and symlinks.

use std::{borrow::Cow, cell::Cell, rc::Rc};

use super::{
    Files, Result,
    node::{Child, EXECUTE, NULL_DEVICE_INODE, Node, NodeContent},
};
use crate::world::{Errno, PathStyle, START_UNIX_MS};

const MAX_SYMLINKS: u32 = 40;
const MAX_PATH_BYTES: usize = 4096;
const MAX_NAME_BYTES: usize = 255;

/// The result of a lookup: a name in a directory, and its node if it exists.
pub struct Location {
    /// The ancestor directories, outermost first, without the root.
    pub ancestors: Vec<Child>,
    pub parent: Rc<Node>,
    /// Empty for the root.
    pub name: Rc<str>,
    pub node: Option<Rc<Node>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LookupMode {
    /// Also follows a symlink in the last component.
    Follow,
    NoFollow,
    /// Like `Follow`, but without permission checks.
    Inspect,
    /// Skips permission checks, and creates parent directories as needed.
    Force,
}

impl Location {
    pub fn require_node(&self) -> Result<&Rc<Node>> {
        self.node.as_ref().ok_or(Errno::NoEntry)
    }
}

/// The null device is in a detached, read-only directory, so that it can be neither removed nor replaced.
fn create_null_device_location() -> Location {
    let create_node = |inode, content, mode| {
        Rc::new(Node { mode: Cell::new(mode), ..Node::new(inode, START_UNIX_MS as f64, content) })
    };
    let parent = create_node(u64::MAX, NodeContent::directory(), 0o555);
    let node = Some(create_node(NULL_DEVICE_INODE, NodeContent::file(Vec::new()), 0o666));
    Location { ancestors: vec![Child { name: "dev".into(), node: parent.clone() }], parent, name: "null".into(), node }
}

impl Files {
    pub(super) fn normalize_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.ignores_case { name.to_lowercase().into() } else { name.into() }
    }

    pub(super) fn find(&self, path: &str, lookup_mode: LookupMode) -> Result<Rc<Node>> {
        self.locate(path, lookup_mode)?.node.ok_or(Errno::NoEntry)
    }

    pub(super) fn locate(&self, path: &str, lookup_mode: LookupMode) -> Result<Location> {
        self.lookup_count.update(|count| count + 1);
        match path.len() {
            0 => return Err(Errno::NoEntry),
            MAX_PATH_BYTES.. => return Err(Errno::NameTooLong),
            _ => {}
        }
        let requires_directory = path.ends_with(|c| self.style.is_separator(c));
        let follows_last_symlink =
            requires_directory || matches!(lookup_mode, LookupMode::Follow | LookupMode::Inspect);
        if self.style == PathStyle::Windows && ["nul", r"\\.\nul"].iter().any(|name| path.eq_ignore_ascii_case(name)) {
            return Ok(create_null_device_location());
        }
        let mut path = self.make_absolute(&self.cwd, path);
        let mut remaining = &*path;
        let (mut ancestors, mut symlink_count) = (Vec::<Child>::new(), 0);
        while let Some((name, rest)) = self.style.split_first_component(remaining) {
            if self.style == PathStyle::Posix
                && ancestors.is_empty()
                && name == "dev"
                && rest.trim_start_matches('/') == "null"
            {
                return Ok(create_null_device_location());
            }
            remaining = rest;
            let current = ancestors.last().map_or(&self.root, |child| &child.node).clone();
            let found = self.children(&current)?.get(&*self.normalize_name(name)).cloned();
            if matches!(lookup_mode, LookupMode::Follow | LookupMode::NoFollow) {
                current.check_access(EXECUTE)?;
            }
            match (name, found) {
                (".", _) => {}
                ("..", _) => drop(ancestors.pop()),
                _ if name.len() > MAX_NAME_BYTES => return Err(Errno::NameTooLong),
                (_, Some(child)) => match &child.node.body {
                    NodeContent::Symlink(target) if !remaining.is_empty() || follows_last_symlink => {
                        symlink_count += 1;
                        if symlink_count > MAX_SYMLINKS {
                            return Err(Errno::Loop);
                        }
                        path = format!("{}/{remaining}", self.make_absolute(&self.format_path(&ancestors, ""), target))
                            .into();
                        remaining = &path;
                        ancestors.clear();
                    }
                    NodeContent::File(_) if lookup_mode == LookupMode::Force && !remaining.is_empty() => {
                        ancestors.push(self.attach(
                            &current,
                            name,
                            Rc::new(self.new_node(NodeContent::directory())),
                        )?);
                    }
                    NodeContent::File(_) if requires_directory => return Err(Errno::NotDirectory),
                    _ => ancestors.push(child),
                },
                (_, None) if remaining.is_empty() => {
                    return Ok(Location { ancestors, parent: current, name: name.into(), node: None });
                }
                (_, None) if lookup_mode == LookupMode::Force => {
                    ancestors.push(self.attach(&current, name, Rc::new(self.new_node(NodeContent::directory())))?);
                    self.notify(super::ChangeKind::Entry, || self.format_path(&ancestors, ""));
                }
                (_, None) => return Err(Errno::NoEntry),
            }
        }
        let Child { name, node } =
            ancestors.pop().unwrap_or_else(|| Child { name: "".into(), node: self.root.clone() });
        let parent = ancestors.last().map_or(&self.root, |child| &child.node).clone();
        Ok(Location { ancestors, parent, name, node: Some(node) })
    }

    /// Makes `path` absolute. Windows resolves `..` lexically, and POSIX during the lookup.
    fn make_absolute<'a>(&self, from: &str, path: &'a str) -> Cow<'a, str> {
        match self.style {
            PathStyle::Windows => self.style.resolve(from, path.strip_prefix(r"\\?\").unwrap_or(path)).into(),
            PathStyle::Posix if path.starts_with('/') => path.into(),
            PathStyle::Posix => format!("{from}/{path}").into(),
        }
    }

    /// The real path of `location`: without symlinks, and with each name in its original case.
    pub(super) fn get_real_path(&self, location: &Location) -> String {
        self.format_path(&location.ancestors, &location.name)
    }

    fn format_path(&self, ancestors: &[Child], last: &str) -> String {
        let root = (self.style == PathStyle::Posix).then_some("");
        let names = ancestors.iter().map(|child| &*child.name).chain((!last.is_empty()).then_some(last));
        match root.into_iter().chain(names).collect::<Vec<_>>()[..] {
            [root] => [root, self.style.separator()].concat(),
            ref names => names.join(self.style.separator()),
        }
    }

    /// Inserts `node` into `parent`, replacing any entry called `name`.
    pub(super) fn attach(&self, parent: &Node, name: &str, node: Rc<Node>) -> Result<Child> {
        let child = Child { name: name.into(), node };
        self.children(parent)?.insert(self.normalize_name(name).into(), child.clone());
        parent.modified.set(self.next_timestamp());
        Ok(child)
    }
}
