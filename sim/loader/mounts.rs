//! Mounts real packages in the simulated file system, so that no path depends on the real one.

use std::{cell::RefCell, path::Path};

use super::resolve::Location;
use crate::engine::get_world;

const PLUGINS: &str = "/plugins";

/// A virtual path is an absolute path in the simulated file system, with forward slashes and no drive on every
/// platform.
#[derive(Clone, Default)]
pub(super) struct Mounts(RefCell<Vec<Mount>>);

#[derive(Clone)]
struct Mount {
    virtual_path: String,
    /// Any file of the package.
    sample_file: Location,
}

impl Mounts {
    /// Returns the virtual path of `location`. Mounts its package on first use, under `plugin` unless it is a
    /// dependency.
    pub(super) fn get_virtual_path(&self, location: &Location, plugin: &str) -> String {
        let mut mounts = self.0.borrow_mut();
        let index = mounts.iter().position(|mount| mount.sample_file.root == location.root).unwrap_or_else(|| {
            let preferred_path = match &location.package {
                Some(name) => format!("{PLUGINS}/node_modules/{name}"),
                None => format!("{PLUGINS}/{}", plugin.replace(['/', '\\', '?', '\0'], "_").trim_start_matches('.')),
            };
            let candidates =
                (1..).map(|nth| if nth == 1 { preferred_path.clone() } else { format!("{preferred_path}@{nth}") });
            let mut free =
                candidates.filter(|virtual_path| mounts.iter().all(|mount| mount.virtual_path != *virtual_path));
            let virtual_path = free.next().unwrap_or_default();
            mounts.push_mut(Mount { virtual_path, sample_file: location.clone() }).attach();
            mounts.len() - 1
        });
        format!("{}/{}", mounts[index].virtual_path, get_relative_path(location))
    }

    /// Mounts each known package in the current world.
    pub(super) fn attach_all_mounts(&self) {
        self.0.borrow().iter().for_each(Mount::attach);
    }

    /// The real path behind a virtual path, which need not exist.
    pub(super) fn locate(&self, virtual_path: &str) -> Option<Location> {
        self.0.borrow().iter().find_map(|mount| {
            let rest = virtual_path
                .strip_prefix(&mount.virtual_path)
                .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            let file = mount.sample_file.root.join(Path::new(rest.trim_start_matches('/')));
            Some(Location { file: file.into(), ..mount.sample_file.clone() })
        })
    }
}

impl Mount {
    fn attach(&self) {
        // If the scenario put a file in the way, the package still loads, and only `fs` misses it.
        let _ = get_world().files.mount(&self.virtual_path, self.sample_file.root.to_path_buf());
    }
}

/// A file's path within its package.
pub(super) fn get_relative_path(location: &Location) -> String {
    format_relative_path(&location.root, &location.file)
}

pub fn format_relative_path(root: &Path, file: &Path) -> String {
    let path = file.strip_prefix(root).unwrap_or(Path::new(""));
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// Formats a virtual path for the simulated platform.
pub(super) fn to_path(virtual_path: &str) -> String {
    let paths = &get_world().paths;
    paths.style.resolve(paths.host, virtual_path)
}

pub(super) fn from_path(path: &str) -> String {
    let (path, style) = (to_path(path), get_world().paths.style);
    let names = style.split_components(&path).filter(|name| !name.ends_with(':'));
    names.fold(String::new(), |virtual_path, name| virtual_path + "/" + name)
}
