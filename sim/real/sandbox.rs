//! The Node flags and the environment that confine a real run. `driver/sandbox/` has the rest.

use indexmap::IndexMap;

use super::temp_root::{TempRoot, UnsupportedReason};

/// The variables from which DSH derives the location of its settings, credentials and sessions.
const HOME_VARIABLES: [&str; 3] = ["HOME", "DSH_HOME", "DSH_AGENTS_HOME"];

/// `driver/sandbox/` restricts child processes and addons. `driver/typescript.js` needs `vm.SourceTextModule`.
const NODE_FLAGS: [&str; 8] = [
    "--no-warnings",
    "--disable-sigusr1",
    "--expose-internals",
    "--experimental-vm-modules",
    "--permission",
    "--allow-fs-read=*",
    "--allow-child-process",
    "--allow-addons",
];

/// A run is too short to repay the mid-tier compiler, and most of what it allocates is still live at an early scavenge.
const V8_FLAGS: [&str; 2] = ["--no-maglev", "--min-semi-space-size=32"];

/// `spill_link` is a symlink into `temp_root`. Node needs a grant for it, since it compares paths lexically.
pub(super) fn build_node_flags(temp_root: &TempRoot, spill_link: &str) -> impl Iterator<Item = String> {
    let write_permission_flags =
        [&temp_root.path, spill_link, "/dev/null"].map(|path| format!("--allow-fs-write={path}"));
    NODE_FLAGS.into_iter().chain(V8_FLAGS).map(String::from).chain(write_permission_flags)
}

/// Moves DSH's home directories into `temp_root`, and disables telemetry.
pub(super) fn confine_environment<'a>(
    mut variables: IndexMap<&'a str, String>,
    temp_root: &TempRoot,
) -> Result<IndexMap<&'a str, String>, UnsupportedReason> {
    for name in HOME_VARIABLES {
        let Some(value) = variables.get_mut(name) else { continue };
        let path = temp_root.to_virtual_text(value.trim());
        if path.starts_with('/') {
            *value = temp_root.to_real_path(&path);
        } else if name == "HOME" || path.split('/').any(|component| component == "..") {
            return Err(format!("{name}={value:?} in `env`: use an absolute path"));
        }
    }
    variables.insert("DSH_TELEMETRY_DISABLED", "1".into());
    Ok(variables)
}
