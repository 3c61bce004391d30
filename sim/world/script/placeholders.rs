//! `{cwd}`, `{args}`, `{env.NAME}`, `{input}` and `{response}` in a script's text.

use crate::{
    scenario::{FileSpec, Files},
    world::Env,
};

/// How a scripted program was started.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// Joined by spaces.
    pub args: String,
    pub cwd: String,
    pub env: Env,
}

impl Invocation {
    /// Expands the placeholders in `text`, not recursively. Other braces are preserved, and an unset variable is empty.
    /// `call_values` are the placeholders of an MCP call, by name.
    pub(super) fn expand_placeholders(&self, text: &str, call_values: &[(&str, &str)]) -> String {
        let mut pieces = text.split('{');
        let mut expanded = String::with_capacity(text.len());
        expanded.extend(pieces.next());
        for piece in pieces {
            match piece.split_once('}').and_then(|(name, rest)| Some([self.get_value(name, call_values)?, rest])) {
                Some(parts) => expanded.extend(parts),
                None => expanded.extend(["{", piece]),
            }
        }
        expanded
    }

    fn get_value<'a>(&'a self, name: &str, call_values: &[(&str, &'a str)]) -> Option<&'a str> {
        match name {
            "cwd" => Some(&self.cwd),
            "args" => Some(&self.args),
            _ if let Some((_, value)) = call_values.iter().find(|(key, _)| *key == name) => Some(value),
            _ => Some(self.env.get(name.strip_prefix("env.")?).unwrap_or_default()),
        }
    }

    pub(super) fn expand_files(&self, files: &Files) -> Files {
        let expand_placeholders = |text: &str| self.expand_placeholders(text, &[]);
        let expand_spec = |spec: &FileSpec| match spec {
            FileSpec::Text(text) => FileSpec::Text(expand_placeholders(text)),
            FileSpec::Symlink(target) => FileSpec::Symlink(expand_placeholders(target)),
            FileSpec::Repeat { text, times } => FileSpec::Repeat { text: expand_placeholders(text), times: *times },
            FileSpec::Dir { .. } | FileSpec::From(_) => spec.clone(),
        };
        files.iter().map(|(path, spec)| (expand_placeholders(path), expand_spec(spec))).collect()
    }
}
