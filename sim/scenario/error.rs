//! Scenario validation errors.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Source, Span};
use crate::trace::Escaped;

/// All problems of a scenario, ordered by file and line. Never empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "ByFile", into = "ByFile")]
pub struct Error {
    pub problems: Vec<Problem>,
}

/// One validation error. `message` and `help` may contain unescaped scenario text.
#[derive(Clone, Debug)]
pub struct Problem {
    pub source: Arc<Source>,
    /// Line 0 stands for the file as a whole.
    pub place: Span,
    pub message: String,
    pub help: Option<String>,
}

/// The serialized form of [`Error`], which stores each file's text once.
#[derive(Serialize, Deserialize)]
struct ByFile(Vec<(Arc<Source>, Vec<ParseError>)>);

impl From<Error> for ByFile {
    fn from(error: Error) -> Self {
        let files = error.problems.chunk_by(|one, next| Arc::ptr_eq(&one.source, &next.source));
        let error = |Problem { place: span, message, help, .. }| ParseError { span, message, help };
        Self(files.map(|file| (file[0].source.clone(), file.iter().cloned().map(error).collect())).collect())
    }
}

impl From<ByFile> for Error {
    fn from(ByFile(files): ByFile) -> Self {
        let problems = files
            .into_iter()
            .flat_map(|(source, errors)| errors.into_iter().map(move |error| error.into_problem(&source)));
        Self { problems: problems.collect() }
    }
}

/// A problem without its file.
#[derive(Serialize, Deserialize)]
pub(super) struct ParseError {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
}

impl ParseError {
    pub fn into_problem(self, source: &Arc<Source>) -> Problem {
        Problem { source: source.clone(), place: self.span, message: self.message, help: self.help }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Escaped(&self.source.path.to_string_lossy()))?;
        if self.place.line > 0 {
            write!(f, ":{}:{}", self.place.line, self.place.column)?;
        }
        write!(f, ": {}", Escaped(&self.message))?;
        self.help.iter().try_for_each(|help| write!(f, " ({})", Escaped(help)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.problems.iter().map(Problem::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Error {}
