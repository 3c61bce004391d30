//! Maps positions in the running JavaScript to the plugin's sources.

use std::{
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use oxc_sourcemap::Token;
use percent_encoding::percent_decode_str;
use serde::Serialize;

use super::{cache::FileVersion, resolve::canonicalize};

/// Lines and columns start at 1, and columns count UTF-16 code units.
#[derive(Clone, Serialize)]
pub struct SourcePosition {
    pub file: PathBuf,
    pub line: u32,
    pub column: u32,
}

pub(super) struct SourceMap {
    /// By source index. `None` for a file that does not exist, or that belongs to a bundled dependency.
    files: Vec<Option<PathBuf>>,
    /// Sorted by generated position.
    tokens: Vec<Token>,
}

impl SourceMap {
    pub(super) fn new(map: &oxc_sourcemap::SourceMap, files: Vec<Option<PathBuf>>) -> Self {
        let mut tokens: Vec<_> = map.get_tokens().collect();
        tokens.sort_by_key(get_generated_position);
        Self { files, tokens }
    }

    /// Reads the map that the `sourceMappingURL` comment in `text`, the content of `file`, refers to.
    pub(super) fn read(file: &Path, text: &str) -> Option<Self> {
        read_linked_source_map(file, text, Self::new)
    }

    pub(super) fn list_files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().flatten().map(PathBuf::as_path)
    }

    pub(super) fn find_source_position(&self, line: u32, column: u32) -> Option<SourcePosition> {
        let position = (line.checked_sub(1)?, column.saturating_sub(1));
        let index = self.tokens.partition_point(|token| get_generated_position(token) <= position);
        // The indentation of a line has no token, so the next token is the second choice.
        let mut adjacent_tokens = self.tokens[index.saturating_sub(1)..].iter().take(2);
        let token = adjacent_tokens.find(|token| token.get_dst_line() == position.0)?;
        let file = self.files.get(token.get_source_id()? as usize)?.clone()?;
        Some(SourcePosition { file, line: token.get_src_line() + 1, column: token.get_src_col() + 1 })
    }
}

fn get_generated_position(token: &Token) -> (u32, u32) {
    (token.get_dst_line(), token.get_dst_col())
}

/// Calls `convert` with the source map of `file` and the canonical path of each source. An invalid map is ignored, as in Node.
pub(super) fn read_linked_source_map<T>(
    file: &Path,
    text: &str,
    convert: impl FnOnce(&oxc_sourcemap::SourceMap, Vec<Option<PathBuf>>) -> T,
) -> Option<T> {
    let url = text.rsplit_once("//# sourceMappingURL=")?.1.split_whitespace().next()?;
    let (map_file, json) = match url.strip_prefix("data:") {
        Some(data) => (file.to_owned(), BASE64_STANDARD.decode(data.split_once(";base64,")?.1).ok()?),
        None => {
            let map_file = file.with_file_name(&*percent_decode_str(url).decode_utf8_lossy());
            FileVersion::read(&map_file)?;
            let json = fs::read(&map_file).ok()?;
            (map_file, json)
        }
    };
    let json = encoding_rs::UTF_8.decode_with_bom_removal(&json).0;
    let map = oxc_sourcemap::SourceMap::from_json_string(&json).ok()?;
    let directory = map_file.with_file_name(map.get_source_root().unwrap_or_default());
    let locate = |source: Option<&str>| {
        let source = source.filter(|source| !source.contains("node_modules/"))?;
        canonicalize(&directory.join(source)).ok().filter(|source| source.is_file())
    };
    Some(convert(&map, map.get_sources().map(locate).collect()))
}
