//! The parameter and output schemas of the built-in tools. Names and types match DSH; descriptions do not.

use serde_json::{Map, json};

use super::Builtin;
use crate::{
    engine::Json,
    hosts::{Feature, HostVersion},
};

pub fn get_description(tool: Builtin) -> &'static str {
    match tool {
        Builtin::Read => "Show a text file with its line numbers.",
        Builtin::Write => "Make a text file, or replace all of one.",
        Builtin::Edit => "Swap a piece of a text file for another.",
        Builtin::ApplyPatch => "Add, change, move or delete several text files with one patch.",
        Builtin::Bash => "Run a command in a new shell.",
        Builtin::Grep => "Find the lines that match a regular expression.",
        Builtin::Glob => "List the files that match a glob, oldest first.",
    }
}

/// Returns each parameter's name, type and description, and the number of leading parameters that are required.
fn get_parameter_rows(tool: Builtin) -> (&'static [[&'static str; 3]], usize) {
    const FILE_PARAMETER: [&str; 3] = ["file_path", "string", "The file."];
    const SEARCH_PATH_PARAMETER: [&str; 3] = ["path", "string", "Where to look; by default the session's directory."];
    match tool {
        Builtin::Read => (
            &[FILE_PARAMETER, ["offset", "number", "The first line, from 1."], ["limit", "number", "The most lines."]],
            1,
        ),
        Builtin::Write => (&[FILE_PARAMETER, ["content", "string", "All of its text."]], 2),
        Builtin::Edit => (
            &[
                FILE_PARAMETER,
                ["old_string", "string", "The exact text to take out."],
                ["new_string", "string", "The text to put there."],
                ["replace_all", "boolean", "Whether the old text may occur more than once."],
            ],
            3,
        ),
        Builtin::ApplyPatch => (&[["input", "string", "The patch, from `*** Begin Patch` to `*** End Patch`."]], 1),
        Builtin::Bash => (
            &[
                ["command", "string", "The command line."],
                ["description", "string", "What it is for, in a few words."],
                ["timeoutMs", "number", "Milliseconds until it is killed."],
                ["workdir", "string", "Where to run it; by default the session's directory."],
                ["run_in_background", "boolean", "Whether to start it as a job."],
            ],
            2,
        ),
        Builtin::Grep => (
            &[
                ["pattern", "string", "In ripgrep's syntax."],
                SEARCH_PATH_PARAMETER,
                ["include", "string", "A glob for the files."],
            ],
            1,
        ),
        Builtin::Glob => {
            (&[["pattern", "string", "Without a slash it matches names at any depth."], SEARCH_PATH_PARAMETER], 1)
        }
    }
}

pub fn build_parameters(tool: Builtin, host: HostVersion) -> Json {
    let (rows, required) = get_parameter_rows(tool);
    let mut rows = rows.to_vec();
    if tool == Builtin::Bash && host.has(Feature::ReworkedBash) {
        rows.swap(0, 1);
    }
    let properties: Map<_, _> = rows
        .iter()
        .map(|[name, kind, description]| ((*name).into(), json!({"type": kind, "description": description})))
        .collect();
    let required: Vec<_> = rows[..required].iter().map(|row| row[0]).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

/// Builds the schema that the tool validates its arguments with.
pub fn build_accepted_parameters(tool: Builtin, host: HostVersion) -> Json {
    let mut parameters = build_parameters(tool, host);
    if tool == Builtin::Bash && host.has(Feature::OptionalBashDescription) {
        parameters["required"] = json!(["command"]);
    }
    parameters
}

pub fn build_output_schema(tool: Builtin, host: HostVersion) -> Json {
    let [string, integer, number, boolean] =
        &["string", "integer", "number", "boolean"].map(|name| json!({"type": name}));
    let array = |items: &Json| json!({"type": "array", "items": items});
    let make_nullable = |schema: &Json| json!({"oneOf": [schema, {"type": "null"}]});
    let kind = |name: &str| json!({"type": "string", "const": name});
    let build_search_schema = |mut properties: Json| {
        let supports_partial_results = host.has(Feature::PartialSearchResults);
        if supports_partial_results {
            properties["incomplete"] = string.clone();
        }
        build_closed_object(properties, supports_partial_results.into())
    };
    match tool {
        Builtin::ApplyPatch => {
            let change = build_closed_object(
                json!({"path": string, "before": make_nullable(string), "after": make_nullable(string)}),
                0,
            );
            let operation = json!({
                "index": integer, "kind": {"type": "string", "enum": ["add", "update", "delete", "move"]},
                "path": string, "patchLine": integer,
                "status": {"type": "string", "enum": ["completed", "failed", "unknown", "skipped"]},
                "destination": string, "code": string, "message": string, "hunkLine": integer, "changes": array(&change),
            });
            let operations = array(&build_closed_object(operation, 5));
            build_closed_object(
                json!({"phase": kind("commit"), "cancelled": boolean, "operations": operations, "affectedPaths": array(string)}),
                0,
            )
        }
        Builtin::Read => {
            let lines = array(&build_closed_object(json!({"number": integer, "text": string}), 0));
            build_closed_object(json!({"path": string, "offset": integer, "lines": lines, "totalLines": integer}), 0)
        }
        Builtin::Write => {
            let operation = json!({"type": "string", "enum": ["create", "update"]});
            build_closed_object(
                json!({"path": string, "operation": operation, "before": make_nullable(string), "after": string}),
                0,
            )
        }
        Builtin::Edit => build_closed_object(json!({"path": string, "before": string, "after": string}), 0),
        Builtin::Bash => {
            let stream = build_closed_object(json!({"text": string, "truncated": boolean, "spillPath": string}), 1);
            let sandbox = json!({"mode": string, "denied": boolean, "enforcement": string, "runnerFailed": boolean});
            let mut finished = json!({
                "kind": kind("foreground"), "exitCode": make_nullable(integer), "signal": make_nullable(string),
                "timedOut": boolean, "aborted": boolean, "timeoutMs": number,
                "stdout": stream, "stderr": stream, "sandbox": build_closed_object(sandbox, 2),
            });
            let background = json!({"kind": kind("background"), "jobId": string});
            if !host.has(Feature::ReworkedBash) {
                return json!({"oneOf": [build_closed_object(background, 0), build_closed_object(finished, 1)]});
            }
            finished["stopped"] = string.clone();
            let promoted_job_schema =
                json!({"kind": kind("promoted"), "jobId": string, "timeoutMs": number, "output": string});
            let variants =
                [(background, 0), (promoted_job_schema, 0), (finished, 2)].map(|(mut properties, optional_count)| {
                    properties.as_object_mut().expect("it is an object").shift_insert(1, "cwd".into(), string.clone());
                    build_closed_object(properties, optional_count)
                });
            json!({"oneOf": variants})
        }
        Builtin::Grep => {
            let found = build_closed_object(json!({"path": string, "lineNumber": integer, "line": string}), 0);
            build_search_schema(json!({"matches": array(&found)}))
        }
        Builtin::Glob => build_search_schema(json!({"root": string, "paths": array(string)})),
    }
}

/// Builds an object schema with no additional properties. The last `optional` properties are not required.
fn build_closed_object(properties: Json, optional: usize) -> Json {
    let mut required: Vec<_> = properties.as_object().into_iter().flat_map(Map::keys).cloned().collect();
    required.truncate(required.len() - optional);
    json!({"type": "object", "additionalProperties": false, "properties": properties, "required": required})
}
