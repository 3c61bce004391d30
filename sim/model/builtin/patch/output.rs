//! The text and the `meta` of an `apply_patch` value.

use serde_json::json;

use crate::{
    engine::Json,
    model::builtin::{get_array, get_string, meta::compute_hunks},
};

fn list_operations_by_status<'a>(value: &'a Json, status: &'a str) -> impl Iterator<Item = &'a Json> {
    get_array(value, "operations").iter().filter(move |operation| operation["status"] == status)
}

fn is_patch_incomplete(value: &Json) -> bool {
    value["cancelled"] == true
        || get_array(value, "operations").iter().any(|operation| operation["status"] != "completed")
}

/// Returns the start of an operation's line, up to its path.
pub(super) fn format_label(operation: &Json) -> String {
    let number = operation["index"].as_u64().unwrap_or_default() + 1;
    format!("- operation {number} ({} {}", get_string(operation, "kind"), get_string(operation, "path"))
}

pub fn render_patch(value: &Json) -> String {
    let format_completed = |operation: &Json| {
        let (order, letter) = match get_string(operation, "kind") {
            "add" => (0, 'A'),
            "delete" => (2, 'D'),
            _ => (1, 'M'),
        };
        (order, format!("{letter} {}", operation["destination"].as_str().unwrap_or(get_string(operation, "path"))))
    };
    let mut completed: Vec<_> = list_operations_by_status(value, "completed").map(format_completed).collect();
    completed.sort_by_key(|(order, _)| *order);
    let (completed_count, total_count) = (completed.len(), get_array(value, "operations").len());
    let mut lines = vec![match (is_patch_incomplete(value), completed_count) {
        (false, 0) => "Success. No operations in patch.".into(),
        (false, _) => "Success. Updated the following files:".into(),
        (true, 0) => format!("Patch stopped after 0 of {total_count} operations."),
        (true, _) => format!("Patch stopped after {completed_count} of {total_count} operations.\nCompleted:"),
    }];
    lines.extend(completed.into_iter().map(|(_, line)| line));
    for (status, title) in [("failed", "Failed:"), ("unknown", "Outcome unknown:"), ("skipped", "Not executed:")] {
        lines.extend(list_operations_by_status(value, status).next().map(|_| title.into()));
        lines.extend(list_operations_by_status(value, status).map(format_incomplete));
    }
    lines.join("\n")
}

fn format_incomplete(operation: &Json) -> String {
    let (label, destination) = (format_label(operation), get_string(operation, "destination"));
    if operation["status"] == "skipped" {
        return format!("{label})");
    }
    let destination_separator = if destination.is_empty() { "" } else { " -> " };
    let line = format!(
        "{label}{destination_separator}{destination}, patch line {}): {}",
        operation["patchLine"],
        get_string(operation, "message")
    );
    if get_array(operation, "changes").is_empty() {
        return line;
    }
    format!("{line}\n  destination {destination} was written; source {} remains", get_string(operation, "path"))
}

pub fn build_patch_meta(value: &Json) -> Json {
    let changes = get_array(value, "operations").iter().flat_map(|operation| get_array(operation, "changes"));
    let diffs = changes.flat_map(|change| match (change["before"].as_str(), change["after"].as_str()) {
        (None, _) => Vec::new(),
        (Some(before), None) => vec![json!({"path": change["path"], "oldText": before, "newText": ""})],
        (Some(before), Some(after)) => compute_hunks(&change["path"], before, after),
    });
    json!({"diffs": Json::from_iter(diffs), "stopped": is_patch_incomplete(value)})
}
