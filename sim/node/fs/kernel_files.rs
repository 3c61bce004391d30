//! `/proc`, `/sys` and `/dev`. A few constant files are modelled, and any other access is unsupported.

use crate::{
    engine::report_unsupported,
    scenario::Platform,
    world::{Content, HOST_PID, World},
};

/// What libraries read to detect WSL and containers.
const STATIC_KERNEL_FILES: [(&str, &str); 4] = [
    ("/proc/1/cgroup", "0::/init.scope\n"),
    ("/proc/self/cgroup", "0::/user.slice\n"),
    ("/proc/self/mountinfo", "1 0 8:1 / / rw,relatime - ext4 /dev/sda1 rw\n"),
    ("/proc/version", "Linux version 6.8.0\n"),
];

/// Creates the file at `path` if it is a constant one. Ends the run if a real system would have a file that is absent.
pub(super) fn prepare_kernel_file(world: &World, path: &str) {
    let directories: &[&str] = match world.paths.platform {
        Platform::Linux => &["/dev", "/proc", "/sys"],
        Platform::Darwin => &["/dev"],
        Platform::Win32 => &[],
    };
    let is_inside_directory =
        |directory: &&str| path.strip_prefix(directory).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    if !directories.iter().any(is_inside_directory) || world.files.lstat(path).is_ok() {
        return;
    }
    if let Some((_, text)) = STATIC_KERNEL_FILES.iter().find(|(name, _)| *name == path) {
        _ = world.files.put(path, Content::File(text.as_bytes().into()));
        return;
    }
    let pid = path.strip_prefix("/proc/").and_then(|rest| rest.split('/').next()?.parse::<u32>().ok());
    let is_running =
        |pid| [1, HOST_PID].contains(&pid) || world.list_live_processes().iter().any(|process| process.pid == pid);
    let is_absent_on_real_system =
        pid.is_some_and(|pid| !is_running(pid)) || path.ends_with("/WSLInterop") || path.ends_with("/WSLInterop-late");
    if !is_absent_on_real_system {
        drop(report_unsupported(format!("the file {path}")));
    }
}
