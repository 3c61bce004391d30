//! Classifies the errors of DSH and Cordis, which have no error codes. The model reproduces their messages, so one
//! classifier serves both backends.

/// A load error that `check` or a report handles specially.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadErrorCause<'a> {
    /// The package's DSH version range excludes the host. `requirement` names the manifest key and the range.
    IncompatibleVersion { requirement: &'a str },
    /// A tool, prompt section or similar item has the name of an existing one.
    DuplicateRegistration,
    /// The plugin called an API that is available only in a preset or an agent's context.
    ScopeRequired,
    /// The plugin provided a service that already has a provider.
    DuplicateService { service: &'a str },
    /// The config does not satisfy the plugin's schema.
    InvalidConfig,
}

impl<'a> LoadErrorCause<'a> {
    /// Returns `None` for any other error, such as one that the plugin threw itself.
    pub fn from_message(message: &'a str) -> Option<Self> {
        if let Some((_, suffix)) = message.split_once(" is incompatible with dsh ") {
            let detail = suffix.split_once(": ").map_or(suffix, |(_, detail)| detail);
            // The real DSH appends sentences of advice.
            let requirement = detail.split_once(". ").map_or(detail, |(sentence, _)| sentence);
            Some(Self::IncompatibleVersion { requirement })
        } else if message.contains("is already registered") {
            Some(Self::DuplicateRegistration)
        } else if message.contains("requires a scoped context") {
            Some(Self::ScopeRequired)
        } else if let Some((prefix, _)) = message.split_once("\" has been registered") {
            prefix.rsplit_once("service \"").map(|(_, service)| Self::DuplicateService { service })
        } else {
            message.contains("invalid config").then_some(Self::InvalidConfig)
        }
    }
}

/// Returns the first quoted name in `message`. DSH's error for an invalid tool schema quotes the tool first.
pub fn parse_quoted_name(message: &str) -> Option<&str> {
    message.split('"').nth(1)
}

/// Whether DSH's description of a tool's invalid output names a defect that no content of a reply can cause.
pub fn is_independent_output_problem(problem: &str) -> bool {
    ["is not a declared property", "\"value\" must be an object", "is not defined"]
        .iter()
        .any(|part| problem.contains(part))
}

/// Whether `problem` says that a member of a tool's output is not of its declared primitive type, as a `null` is not.
pub fn is_member_type_problem(problem: &str) -> bool {
    let type_error_suffixes = ["must be a string", "must be a number", "must be an integer", "must be a boolean"];
    problem
        .split("; ")
        .any(|part| part.starts_with("\"value.") && type_error_suffixes.iter().any(|ending| part.ends_with(ending)))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::LoadErrorCause::{self, *};

    #[rstest]
    #[case(
        "Plugin p@1.0.0 is incompatible with dsh 0.2.1: engines.dsh is ^0.1.0. Update the plugin.",
        Some(IncompatibleVersion { requirement: "engines.dsh is ^0.1.0" })
    )]
    #[case(r#"Error: tool "grep" is already registered in this scope"#, Some(DuplicateRegistration))]
    #[case("Error: tools.presentAs() requires a scoped context (agent.ctx)", Some(ScopeRequired))]
    #[case(r#"Error: service "shell" has been registered at <root>"#, Some(DuplicateService { service: "shell" }))]
    #[case("ValidationError: invalid config:\n  - limit is required", Some(InvalidConfig))]
    #[case("Error: disk full", None)]
    fn classifies_load_errors(#[case] message: &str, #[case] expected: Option<LoadErrorCause>) {
        assert_eq!(LoadErrorCause::from_message(message), expected);
    }
}
