//! What a plugin's source says about the environment that it expects.

use oxc_allocator::Allocator;

use super::{TargetPlugin, upgrade::Syntax};

const MAX_EXTENSIONS: usize = 4;
const SECRET_SUFFIXES: [&str; 4] = ["_KEY", "_TOKEN", "_SECRET", "_PASSWORD"];

pub(super) struct SourceHints {
    /// The file extensions that appear as strings, without their dots.
    pub extensions: Vec<String>,
    /// The names that may be environment variables with a credential.
    pub secret_variables: Vec<String>,
}

impl SourceHints {
    pub fn from_plugin(subject: &TargetPlugin) -> Self {
        let allocator = Allocator::default();
        let syntax = Syntax::parse(&allocator, subject.plugins().iter());
        let mut words: Vec<&str> = syntax.iter_words().collect();
        words.sort_unstable();
        words.dedup();
        let is_extension = |word: &&str| (2..=6).contains(&word.len()) && word.bytes().all(|c| c.is_ascii_lowercase());
        let extensions = words.iter().filter_map(|word| word.strip_prefix('.')).filter(is_extension);
        let secret_variables = words.iter().filter(|word| {
            SECRET_SUFFIXES.iter().any(|suffix| word.ends_with(suffix))
                && word.bytes().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == b'_')
        });
        Self {
            extensions: extensions.take(MAX_EXTENSIONS).map(str::to_owned).collect(),
            secret_variables: secret_variables.map(|name| name.to_string()).collect(),
        }
    }
}
