//! `apply_patch`: checks every operation of a patch against a simulation of the files, then commits them in order.

mod hunks;
mod output;
mod parse;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde_json::json;

use super::{
    ToolError, ToolFailure, Workspace,
    disk::{self, Target, WriteIntent},
    files::add_retry_hint,
    get_array, get_string,
};
use crate::{engine::Json, world::FileKind};
pub use output::{build_patch_meta, render_patch};
use parse::{Action, Hunk, Operation};

type Result<T> = std::result::Result<T, ToolFailure>;

/// The `fs/*` events through which plugins take part in a patch, and the call's abort signal.
pub trait PatchEvents {
    /// Runs the waterfall `fs/{verb}-intent`.
    async fn request_intent(&self, verb: &str, target: &Target) -> Result<WriteIntent>;
    /// Emits `fs/observed`. `version` is `None` for an absent file.
    fn emit_observed(&self, target: &Target, version: Option<String>) -> Result<()>;
    fn is_aborted(&self) -> bool;
}

/// An operation with its paths resolved.
struct ResolvedOperation<'a> {
    operation: &'a Operation<'a>,
    target: Target,
    destination: Option<Target>,
}

struct Patcher<'a, E> {
    workspace: &'a Workspace<'a>,
    events: &'a E,
    /// By real path, the text that earlier operations leave in a file. `None` means that they delete it.
    simulated_files: FxHashMap<String, Option<String>>,
    /// The path that a failure of the current operation names.
    failure_path: String,
}

pub async fn run(workspace: &Workspace<'_>, args: &Json, events: &impl PatchEvents) -> Result<Json> {
    let operations = parse::parse_patch(get_string(args, "input"))
        .map_err(|error| ToolError::coded("PatchToolError", "PATCH_SYNTAX", error.to_string()))?;
    let mut patcher = Patcher { workspace, events, simulated_files: FxHashMap::default(), failure_path: String::new() };
    let mut records: Vec<_> = operations.iter().enumerate().map(build_operation_record).collect();
    let (mut resolved_operations, mut rejections, mut display_paths) = (Vec::new(), Vec::new(), FxHashMap::default());
    for (index, operation) in operations.iter().enumerate() {
        let checked = match resolve_operation(workspace, operation, &mut records[index], &mut display_paths) {
            Ok(resolved) => patcher.check_operation(resolved_operations.push_mut(resolved)).await,
            Err(error) => Err(error.into()),
        };
        rejections.extend(patcher.catch_tool_error(checked)?.map(|error| (index, error)));
    }
    if !rejections.is_empty() {
        return Err(build_rejection(&records, &rejections));
    }

    let mut is_cancelled = false;
    for (index, resolved) in resolved_operations.iter().enumerate() {
        is_cancelled = events.is_aborted();
        if is_cancelled {
            break;
        }
        let mut changes = Vec::new();
        let commit_result = patcher.commit_operation(resolved, &mut changes).await;
        let error = patcher.catch_tool_error(commit_result)?;
        if let Some(error) = error.as_ref().filter(|_| index == 0 && changes.is_empty()) {
            return Err(build_rejection(&records, &[(index, error.clone())]));
        }
        let record = &mut records[index];
        record["status"] = if error.is_some() { "failed" } else { "completed" }.into();
        if let Some(error) = &error {
            record["code"] = error.code.into();
            record["message"] = error.message.as_str().into();
        }
        record["changes"] = changes.into();
        if error.is_some() {
            is_cancelled = events.is_aborted();
            break;
        }
    }
    let changes = records.iter().flat_map(|record| get_array(record, "changes"));
    let paths: IndexSet<_> = changes.map(|change| get_string(change, "path")).collect();
    Ok(
        json!({"phase": "commit", "cancelled": is_cancelled, "affectedPaths": Vec::from_iter(paths), "operations": records}),
    )
}

/// Builds an operation's entry in the tool's value.
fn build_operation_record((index, operation): (usize, &Operation)) -> Json {
    let (kind, destination) = match operation.action {
        Action::Add { .. } => ("add", None),
        Action::Delete => ("delete", None),
        Action::Update { destination, .. } => (if destination.is_some() { "move" } else { "update" }, destination),
    };
    let mut record = json!({"index": index, "kind": kind, "path": operation.path, "patchLine": operation.line_number});
    if let Some(destination) = destination {
        record["destination"] = destination.into();
    }
    record["status"] = "skipped".into();
    record
}

/// `display_paths` has the first spelling of each real path, which every later operation on that file reuses.
fn resolve_operation<'a>(
    workspace: &Workspace,
    operation: &'a Operation<'a>,
    record: &mut Json,
    display_paths: &mut FxHashMap<String, String>,
) -> std::result::Result<ResolvedOperation<'a>, ToolError> {
    let has_destination = record.get("destination").is_some();
    let mut resolve_member = |member: &str| {
        let mut target = Target::resolve(workspace.world, workspace.host, workspace.dir, get_string(record, member))?;
        target.display = display_paths.entry(target.key.clone()).or_insert(target.display).clone();
        record[member] = target.display.as_str().into();
        Ok::<_, ToolError>(target)
    };
    let target = resolve_member("path")?;
    let destination = has_destination.then(|| resolve_member("destination")).transpose()?;
    Ok(ResolvedOperation { operation, target, destination })
}

/// Builds the error of a patch that changed nothing. It has the code of the first of `rejections`.
fn build_rejection(records: &[Json], rejections: &[(usize, ToolError)]) -> ToolFailure {
    let mut message = format!("Patch rejected before any change ({} problems):", rejections.len());
    for (index, error) in rejections {
        let record = &records[*index];
        message +=
            &format!("\n{}, patch line {}): {}", output::format_label(record), record["patchLine"], error.message);
    }
    ToolError { message, ..rejections[0].1.clone() }.into()
}

fn patch_text(target: &Target, text: &str, hunks: &[Hunk]) -> Result<String> {
    Ok(hunks::apply_hunks(text, hunks)
        .map_err(|reason| target.operation_error("patch", "FS_PATCH_MISMATCH", &reason))?)
}

impl<E: PatchEvents> Patcher<'_, E> {
    /// A tool error fails only its operation. Anything else that a listener throws fails the call.
    fn catch_tool_error(&self, result: Result<()>) -> Result<Option<ToolError>> {
        match result {
            Err(ToolFailure::Tool(error)) => Ok(Some(add_retry_hint(error, self.workspace.host, &self.failure_path))),
            result => result.map(|()| None),
        }
    }

    async fn check_operation(&mut self, resolved: &ResolvedOperation<'_>) -> Result<()> {
        let ResolvedOperation { operation, target, destination } = resolved;
        self.failure_path.clone_from(&target.display);
        let (text, moved_text) = match (&operation.action, destination) {
            (Action::Add { content }, _) => {
                self.check_destination(target).await?;
                (Some(content.clone()), None)
            }
            (Action::Delete, _) => {
                self.check_not_symlink("delete", resolved)?;
                self.check_source("delete", target).await?;
                (None, None)
            }
            (Action::Update { hunks, .. }, None) => {
                self.check_source("edit", target).await?;
                (Some(patch_text(target, &self.read_simulated_text(target)?, hunks)?), None)
            }
            (Action::Update { hunks, .. }, Some(destination)) => {
                if destination.key == target.key {
                    return Err(ToolError::fs(
                        "FS_SAME_TARGET",
                        format!("cannot move \"{}\" to itself", target.display),
                    )
                    .into());
                }
                self.check_not_symlink("move", resolved)?;
                self.check_source("move", target).await?;
                self.failure_path.clone_from(&destination.display);
                self.check_destination(destination).await?;
                (None, Some(patch_text(target, &self.read_simulated_text(target)?, hunks)?))
            }
        };
        self.simulated_files.insert(target.key.clone(), text);
        self.simulated_files.extend(destination.as_ref().map(|destination| (destination.key.clone(), moved_text)));
        Ok(())
    }

    fn check_not_symlink(&self, verb: &str, resolved: &ResolvedOperation) -> Result<()> {
        let Workspace { world, host, dir, .. } = self.workspace;
        let path = disk::resolve_absolute(world, *host, dir, resolved.operation.path)?;
        if world.files.read_link(&path).is_err() {
            return Ok(());
        }
        let reason = "path is a symbolic link — operate on its target path instead";
        Err(ToolError {
            name: "PatchToolError",
            ..resolved.target.operation_error(verb, "PATCH_SYMLINK_SOURCE", reason)
        }
        .into())
    }

    /// Returns the version of `target` on the disk, or `None` if it is absent.
    fn read_version(&self, target: &Target) -> Result<Option<String>> {
        match target.stat(self.workspace.world)? {
            Some(stat) if stat.kind != FileKind::File => Err(target.not_regular_file_error("modify").into()),
            stat => Ok(stat.as_ref().map(disk::get_file_version)),
        }
    }

    async fn check_source(&self, verb: &str, target: &Target) -> Result<()> {
        let build_not_found_error = || target.operation_error(verb, disk::NOT_FOUND, "not found");
        if let Some(text) = self.simulated_files.get(&target.key) {
            return Ok(text.is_some().ok_or_else(build_not_found_error)?);
        }
        let intent = self.events.request_intent(if verb == "delete" { "delete" } else { "edit" }, target).await?;
        match (self.read_version(target)?.ok_or_else(build_not_found_error)?, intent) {
            (version, WriteIntent::Version(expected)) if version != expected => {
                Err(target.build_stale_version_error(verb).into())
            }
            _ => Ok(()),
        }
    }

    async fn check_destination(&self, target: &Target) -> Result<()> {
        if self.simulated_files.contains_key(&target.key) {
            return Ok(());
        }
        match (self.events.request_intent("write", target).await?, self.read_version(target)?) {
            (WriteIntent::Absent, Some(_)) => Err(target.build_not_observed_error().into()),
            (WriteIntent::Version(expected), version) if version.as_ref() != Some(&expected) => {
                Err(target.build_stale_version_error("write").into())
            }
            _ => Ok(()),
        }
    }

    fn read_simulated_text(&self, target: &Target) -> Result<String> {
        if let Some(Some(text)) = self.simulated_files.get(&target.key) {
            return Ok(text.clone());
        }
        let bytes = target.read_bytes(self.workspace.world)?;
        let text = target.decode(&bytes)?;
        if text.contains('\0') {
            return Err(target.operation_error("patch", disk::NOT_TEXT_CODE, "binary file").into());
        }
        Ok(disk::normalize_line_endings(text))
    }

    /// Appends each change to `changes` as it is made, since a move can fail after its first.
    async fn commit_operation(&mut self, resolved: &ResolvedOperation<'_>, changes: &mut Vec<Json>) -> Result<()> {
        let (ResolvedOperation { operation, target, destination }, world, events) =
            (resolved, self.workspace.world, self.events);
        let mut record_change = |target: &Target, before: Option<String>, after: Option<(String, String)>| {
            let (after, version) = after.unzip();
            changes.push(json!({"path": target.key, "before": before, "after": after}));
            events.emit_observed(target, version)
        };
        self.failure_path.clone_from(&target.display);
        match (&operation.action, destination) {
            (Action::Add { content }, _) => {
                let change = target.write(world, content, &events.request_intent("write", target).await?)?;
                record_change(target, change.before, Some((change.after, change.version)))
            }
            (Action::Delete, _) => {
                let before = target.delete(world, &events.request_intent("delete", target).await?)?;
                record_change(target, before, None)
            }
            (Action::Update { hunks, .. }, None) => {
                let file = target.load_text(world, "patch", &events.request_intent("edit", target).await?)?;
                let after = patch_text(target, &file.text, hunks)?;
                let version = target.replace(world, file.restore_line_endings(&after))?;
                record_change(target, Some(file.text), Some((after, version)))
            }
            (Action::Update { hunks, .. }, Some(destination)) => {
                let source_intent = events.request_intent("edit", target).await?;
                self.failure_path.clone_from(&destination.display);
                let destination_intent = events.request_intent("write", destination).await?;
                let file = target.load_text(world, "move", &source_intent)?;
                let after = patch_text(target, &file.text, hunks)?;
                let change = destination.write(world, &file.restore_line_endings(&after), &destination_intent)?;
                destination.set_mode(world, file.mode)?;
                record_change(destination, change.before, Some((after, change.version)))?;
                record_change(target, target.delete(world, &WriteIntent::Anything)?, None)
            }
        }
    }
}
