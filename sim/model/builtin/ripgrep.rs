//! ripgrep 15 as DSH invokes it, built on ripgrep's crates, with the same error messages.

use std::{cell::RefCell, io, rc::Rc};

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use ignore::overrides::{Override, OverrideBuilder};
use rustc_hash::FxHashMap;

use super::{
    Workspace,
    walk::{DirectoryWalker, VisitedFile, to_forward_slashes},
};

const VCS_DIRECTORIES: [&str; 6] = [".git", ".svn", ".hg", ".bzr", ".jj", ".sl"];
const MAX_CACHE_ENTRIES: usize = 4096;
const STDIN_PATH: &str = "-";

/// What ripgrep would print on standard error, as it exits with 2.
pub type Failure = String;

type CompileCache<T> = RefCell<FxHashMap<Box<str>, Rc<T>>>;

thread_local! {
    static REGEX_CACHE: CompileCache<RegexMatcher> = CompileCache::default();
    static GLOB_CACHE: CompileCache<Override> = CompileCache::default();
    static TEXT_SEARCHER: RefCell<Searcher> = RefCell::new(Searcher::new());
}

/// Reports each matching line with its path and number, file by file.
pub fn search(
    workspace: &Workspace,
    pattern: &str,
    path: Option<&str>,
    include: Option<&str>,
    mut report: impl FnMut(&str, u64, &[u8]),
) -> Result<(), Failure> {
    let globs = include.map(|glob| compile_globs(workspace, glob, &[])).transpose()?;
    let regex = REGEX_CACHE.with(|cache| get_or_compile(cache, pattern, || compile_regex(pattern)))?;
    if path == Some(STDIN_PATH) {
        return Ok(());
    }
    let mut searched_any = false;
    let visit = &mut |file: VisitedFile| {
        searched_any = true;
        let bytes = workspace.world.files.read(file.real_path)?;
        let sink = sinks::Bytes(|number, line: &[u8]| -> io::Result<bool> {
            report(file.display_path, number, line);
            Ok(true)
        });
        // Searching an in-memory buffer with this sink cannot fail.
        let _ = if file.is_explicit || memchr::memchr(0, &bytes).is_none() {
            TEXT_SEARCHER.with_borrow_mut(|searcher| searcher.search_slice(&*regex, &bytes, sink))
        } else {
            // The matches before the first NUL depend on the buffer's state, so use a new searcher.
            let mut searcher = SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).build();
            searcher.search_reader(&*regex, &bytes[..], sink)
        };
        Ok(())
    };
    let mut errors =
        DirectoryWalker { world: workspace.world, cwd: workspace.dir, globs, skips_ignored: true, visit }.run(path);
    if path.is_none() && !searched_any {
        errors.push(
            "rg: No files were searched, which means ripgrep probably applied a filter you didn't expect.".into(),
        );
        errors.push("Running with --debug will show why files are being skipped.".into());
    }
    errors.is_empty().ok_or_else(|| errors.join("\n"))
}

/// Appends the files that match `glob` to `paths`, oldest first.
pub fn list_files(
    workspace: &Workspace,
    glob: &str,
    path: Option<&str>,
    paths: &mut Vec<String>,
) -> Result<(), Failure> {
    let globs = Some(compile_globs(workspace, glob, &VCS_DIRECTORIES)?);
    if path == Some(STDIN_PATH) {
        paths.push("<stdin>".into());
        return Ok(());
    }
    let mut files = Vec::new();
    let visit = &mut |file: VisitedFile| {
        files.push((workspace.world.files.stat(file.real_path)?.modified, file.display_path.to_owned()));
        Ok(())
    };
    let errors =
        DirectoryWalker { world: workspace.world, cwd: workspace.dir, globs, skips_ignored: false, visit }.run(path);
    files.sort_by(|a, b| a.0.total_cmp(&b.0));
    paths.extend(files.into_iter().map(|(_, path)| path));
    errors.is_empty().ok_or_else(|| errors.join("\n"))
}

fn get_or_compile<T>(
    cache: &CompileCache<T>,
    key: &str,
    make: impl FnOnce() -> Result<T, Failure>,
) -> Result<Rc<T>, Failure> {
    let mut cache = cache.borrow_mut();
    if let Some(found) = cache.get(key) {
        return Ok(found.clone());
    }
    if cache.len() == MAX_CACHE_ENTRIES {
        cache.clear();
    }
    let compiled_value = Rc::new(make()?);
    cache.insert(key.into(), compiled_value.clone());
    Ok(compiled_value)
}

fn compile_regex(pattern: &str) -> Result<RegexMatcher, Failure> {
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).unicode(true).octal(false).line_terminator(Some(b'\n')).ban_byte(Some(0));
    builder.build(pattern).map_err(|error| {
        let message = error.to_string();
        let advice = if message.contains("backreferences") || message.contains("look-around") {
            "\n\nConsider enabling PCRE2 with the --pcre2 flag, which can handle backreferences\nand look-around."
        } else if message.contains("the literal") && message.contains("not allowed") {
            "\n\nConsider enabling multiline mode with the --multiline flag (or -U for short).\n\
             When multiline mode is enabled, new line characters can be matched."
        } else if message.contains("pattern contains \"\\0\"") {
            "\n\nConsider enabling text mode with the --text flag (or -a for short). Otherwise,\n\
             binary detection is enabled and matching a NUL byte is impossible."
        } else {
            ""
        };
        format!("rg: {message}{advice}")
    })
}

fn compile_globs(workspace: &Workspace, glob: &str, excluded: &[&str]) -> Result<Rc<Override>, Failure> {
    let real_path = workspace.world.files.realpath(workspace.dir).unwrap_or_default();
    let root = to_forward_slashes(workspace.world.paths.style, &real_path);
    let make = || {
        let mut builder = OverrideBuilder::new(&*root);
        builder.add(glob)?;
        for name in excluded {
            builder.add(&format!("!**/{name}"))?.add(&format!("!**/{name}/**"))?;
        }
        builder.build()
    };
    let key = format!("{root}\0{}\0{glob}", excluded.len());
    GLOB_CACHE.with(|cache| get_or_compile(cache, &key, || make().map_err(|error| format!("rg: {error}"))))
}
