//! The scripted programs of a real run: launchers on `PATH`, and the scripts that a [shim](super::shim) looks up.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{
    os, shim,
    temp_root::{TempRoot, UnsupportedReason, VIRTUAL_PATHS, clear_path},
};
use crate::{
    scenario::{Scenario, Script},
    world::Env,
};

/// Contains the two files below. A plugin may not write there, since a shim runs outside the sandbox.
pub(super) const RESERVED_DIRECTORY: &str = "/dsh-sim/programs";
/// The launcher for a program that is not installed: a shell, or one that `unscripted` covers.
pub(super) const DEFAULT_STUB: &str = "/dsh-sim/programs/default-stub";
const SCRIPTS_FILE: &str = "/dsh-sim/programs/scripts.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Programs {
    /// Each key of `programs` and its script, by the real path of its launcher.
    installed: IndexMap<PathBuf, (String, Script)>,
    shell: IndexMap<String, Script>,
    unscripted: Option<Script>,
    /// The directory for a program whose name has no `/`.
    bin_directory: String,
    launcher: String,
}

/// The script that one invocation of a launcher runs.
pub(super) struct ScriptSelection<'a> {
    pub program: &'a str,
    pub args: &'a [String],
    pub script: &'a Script,
}

/// Returns the shell script of every launcher. `program` is the `dsh-sim` binary.
pub(super) fn build_launcher_script(program: &Path, temp_root: &TempRoot) -> String {
    let [program, root] = [&*program.to_string_lossy(), &temp_root.path].map(|word| word.replace('\'', r"'\''"));
    format!("#!/bin/sh\nexec '{program}' {} -- '{root}' \"$0\" \"$@\"\n", shim::SHIM_ARGUMENT)
}

impl Programs {
    pub fn new(scenario: &Scenario, env: &Env, launcher: &str) -> Self {
        let bin_directory = env.get("PATH").unwrap_or_default().split(':').find(|entry| entry.starts_with('/'));
        Self {
            installed: IndexMap::new(),
            shell: scenario.shell.clone(),
            unscripted: scenario.unscripted.clone(),
            bin_directory: bin_directory.unwrap_or("/bin").into(),
            launcher: launcher.into(),
        }
    }

    pub fn read(temp_root: &TempRoot) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(temp_root.to_real_path(SCRIPTS_FILE))?)?)
    }

    /// Returns the real path of the program whose key in `programs` is `name`.
    pub fn get_program_path(&self, temp_root: &TempRoot, name: &str) -> Result<PathBuf, UnsupportedReason> {
        if name.contains('/') {
            return temp_root.resolve_path(VIRTUAL_PATHS.workspace, name);
        }
        temp_root.check_inside_root(temp_root.to_real_path(&self.bin_directory).as_ref(), name)?;
        Ok(temp_root.to_real_path(&VIRTUAL_PATHS.style.resolve(&self.bin_directory, name)).into())
    }

    pub fn install(
        &mut self,
        temp_root: &TempRoot,
        programs: &IndexMap<String, Script>,
    ) -> Result<(), UnsupportedReason> {
        for (name, script) in programs {
            let launcher_path = self
                .write_launcher(&self.get_program_path(temp_root, name)?)
                .map_err(|error| format!("installing {name}: {error}"))?;
            self.installed.insert(launcher_path, (name.clone(), script.clone()));
        }
        let result = self.write_launcher(temp_root.to_real_path(DEFAULT_STUB).as_ref());
        let result = result.and_then(|_| fs::write(temp_root.to_real_path(SCRIPTS_FILE), serde_json::to_vec(self)?));
        result.map_err(|error| format!("saving the scripts: {error}"))
    }

    fn write_launcher(&self, path: &Path) -> io::Result<PathBuf> {
        clear_path(path)?;
        fs::write(path, &self.launcher)?;
        os::set_mode(path, 0o755)?;
        path.canonicalize()
    }

    /// Selects the script for the launcher at the canonical `path`. For the default stub, `args[0]` is the requested program.
    pub fn select_script<'a>(
        &'a self,
        path: &Path,
        args: &'a [String],
    ) -> Result<ScriptSelection<'a>, UnsupportedReason> {
        let (program, args, script) = match (self.installed.get(path), args) {
            (Some((name, script)), _) => (name, args, Some(script)),
            (None, [_, .., flag, text]) if flag == "-c" || flag == "-lc" => {
                let entry = self.shell.iter().find(|(command, _)| command.trim() == text.trim());
                entry.map_or((text, &[][..], None), |(command, script)| (command, &[][..], Some(script)))
            }
            (None, [name, args @ ..]) => (name, args, None),
            (None, []) => return Err(format!("running {}", path.display())),
        };
        let joined_args = args.join(" ");
        let script = script.and_then(|script| script.select_case(&joined_args)).or(self.unscripted.as_ref());
        let format_unscripted_reason =
            || format!("`{}`, which nothing scripts", format!("{program} {joined_args}").trim_end());
        Ok(ScriptSelection { program, args, script: script.ok_or_else(format_unscripted_reason)? })
    }
}
