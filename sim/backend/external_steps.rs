//! Trace text for external steps, so that a trace shows each cause next to its effects.

use crate::{
    scenario::{Action, Fault, FaultTarget, Processes},
    trace::DisplayDuration,
};

pub(super) fn describe_action(action: &Action) -> Option<String> {
    Some(match action {
        Action::Write(files) => format!("write {}", join_names(files.keys())),
        Action::Remove(path) => format!("remove {path}"),
        Action::Install(programs) => format!("install {}", join_names(programs.keys())),
        Action::Uninstall(program) => format!("uninstall {program}"),
        Action::Kill(target) => format!("kill {}", format_processes(target)),
        Action::Freeze(target) => format!("freeze {}", format_processes(target)),
        Action::Fail(Fault { target, code, lasts }) => match target {
            FaultTarget::File(path) => format!("files at {path} fail with {code} for {}", DisplayDuration(*lasts)),
            FaultTarget::Spawn(program) => {
                format!("spawning {program} fails with {code} for {}", DisplayDuration(*lasts))
            }
        },
        Action::Restart(restart) => if restart.abrupt { "kill DSH" } else { "stop DSH" }.to_owned(),
        Action::Configure(configure) => {
            format!("configure {}: {}", configure.id, join_names(configure.settings.keys()))
        }
        _ => return None,
    })
}

fn join_names<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(String::as_str).collect::<Vec<_>>().join(", ")
}

fn format_processes(Processes { program, cwd }: &Processes) -> String {
    cwd.as_ref().map_or_else(|| program.clone(), |cwd| format!("{program} in {cwd}"))
}
