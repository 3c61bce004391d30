//! Serves the requests of `driver/loader-requests.js` with the model's loader.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::loader::{PluginFile, coverage::V8Function};

/// One line of the driver's output.
#[derive(Deserialize)]
pub(super) struct Request {
    loader: PluginFile,
    operation: Operation,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Operation {
    Resolve { specifier: String },
    CheckDependency { specifier: String, resolved_file: Option<PathBuf> },
    Transpile {},
    MapPosition { line: u32, column: u32 },
    RecordCoverage { functions: Vec<V8Function> },
}

impl Request {
    /// Returns `None` if `line` is another kind of message.
    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(&line[line.find(r#"{"loader":"#)?..]).ok()
    }

    pub fn build_response(&self) -> Value {
        let file = &self.loader;
        let result = match &self.operation {
            Operation::Resolve { specifier } => {
                file.resolve_import(specifier).map(|path| json!(path.as_deref().map(|path| path.to_string_lossy())))
            }
            Operation::CheckDependency { specifier, resolved_file } => {
                file.check_dependency(specifier, resolved_file.as_deref()).map(|()| Value::Null)
            }
            Operation::Transpile {} => file.transpile().map(|transpilation| json!(transpilation)),
            Operation::MapPosition { line, column } => {
                Ok(serde_json::to_value(file.map_position(*line, *column)).unwrap_or_default())
            }
            Operation::RecordCoverage { functions } => {
                file.record_coverage(functions);
                Ok(Value::Null)
            }
        };
        result.map_or_else(|reason| json!({"unsupported": reason}), |result| json!({"result": result}))
    }
}
