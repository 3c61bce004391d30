//! A real file, read and analysed once a process, and again when it changes.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, OnceLock},
};

use super::{
    cache::{Cache, FileVersion},
    calls::CallSites,
    commonjs_exports::DetectedExports,
    coverage::InstrumentedScript,
    dependencies, function_scope, package, resolve,
    source_map::{SourceMap, SourcePosition},
    syntax::{self, ModuleSummary},
    typescript,
};
use crate::engine::{
    Position,
    bytecode::{Bytecode, SourceKind, SyntaxError},
};

/// Several times the largest bundles on npm.
const MAX_FILE_BYTES: u64 = 64 << 20;
const COMMONJS_PREFIX: &str = "(function (exports, require, module, __filename, __dirname) {";

/// By path, and by whether the file is loaded as an unbuilt source.
static SOURCE_CACHE: LazyLock<Cache<(PathBuf, bool), Arc<Source>>> = LazyLock::new(Cache::default);

pub(super) enum Format {
    Module(ModuleSummary),
    CommonJs(OnceLock<DetectedExports>),
    Json,
}

pub(super) enum LoadError {
    Unreadable(String),
    Syntax(SyntaxError),
    /// Node refuses the file with this error class, code and message.
    Refused(&'static str, &'static str, SyntaxError),
    Unsupported(String),
    /// Only the package's own build can supply this feature.
    NeedsBuild(String),
}

pub(super) struct Source {
    pub format: Format,
    /// JavaScript, or JSON.
    pub text: String,
    file: PathBuf,
    is_unbuilt: bool,
    source_map: OnceLock<Option<SourceMap>>,
    calls: OnceLock<CallSites>,
    pub instrumented: OnceLock<Arc<InstrumentedScript>>,
    pub snake_case_strings: OnceLock<Vec<Box<str>>>,
    positions: Cache<Position, Option<SourcePosition>>,
    /// The files that `text` depends on. Empty for an installed package, which is taken not to change.
    input_versions: Vec<(PathBuf, Option<FileVersion>)>,
    compiled: Cache<CompileOptions, Arc<CompiledSource>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CompileOptions {
    /// Bytecode holds the name of its module, and a file can have several.
    pub name: String,
    /// Statements to append to an ES module.
    pub suffix: String,
    /// Whether to try [`function_scope::wrap_module_body`].
    pub uses_function_scope: bool,
    /// Whether to compile [`Source::instrumented`], which must be set.
    pub is_instrumented: bool,
}

pub(super) struct CompiledSource {
    pub bytecode: Bytecode,
    /// The length of the wrapper code on line 1.
    pub prefix_bytes: u32,
    pub instrumented: Option<Arc<InstrumentedScript>>,
}

pub(super) fn is_in_node_modules(file: &Path) -> bool {
    file.components().any(|part| part.as_os_str() == "node_modules")
}

impl Source {
    /// With `is_unbuilt`, a compiler's rules apply to the file. Otherwise Node's do.
    pub(super) fn load(file: &Path, is_unbuilt: bool) -> Result<Arc<Self>, LoadError> {
        let key = (file.to_owned(), is_unbuilt);
        if let Some(source) = SOURCE_CACHE.with(|sources| sources.get(&key).cloned()) {
            if source.input_versions.iter().all(|(input, version)| *version == FileVersion::read(input)) {
                return Ok(source);
            }
            resolve::clear_caches();
        }
        let source = Arc::new(Self::read(file, is_unbuilt)?);
        SOURCE_CACHE.with(|sources| sources.insert(key, source.clone()));
        Ok(source)
    }

    /// Whether [`Self::load`] still returns this source.
    pub(super) fn is_current(self: &Arc<Self>) -> bool {
        Self::load(&self.file, self.is_unbuilt).is_ok_and(|source| Arc::ptr_eq(&source, self))
    }

    fn read(file: &Path, is_unbuilt: bool) -> Result<Self, LoadError> {
        let file_version = FileVersion::read(file).ok_or_else(|| LoadError::Unreadable("it is not a file".into()))?;
        let extension = file.extension().unwrap_or_default().to_string_lossy();
        match &*extension {
            "node" => return Err(LoadError::Unsupported("native addons".into())),
            "wasm" => return Err(LoadError::Unsupported("importing a .wasm file".into())),
            _ if file_version.bytes > MAX_FILE_BYTES => {
                return Err(LoadError::Unsupported(format!("modules over {} MiB", MAX_FILE_BYTES >> 20)));
            }
            _ => {}
        }
        let mut text = read_text(file).map_err(|error| LoadError::Unreadable(error.kind().to_string()))?;
        let (source_map, mut input_versions) = (OnceLock::new(), vec![(file.to_owned(), Some(file_version))]);
        let is_typescript = typescript::is_typescript(file);
        if is_typescript {
            let output = typescript::transpile(file, &text, is_unbuilt)?;
            text = output.code;
            source_map.get_or_init(|| output.source_map);
            input_versions.extend(output.inputs.into_iter().map(|input| (input.clone(), FileVersion::read(&input))));
        }
        input_versions.retain(|(input, _)| !is_in_node_modules(input));
        let format = match &*extension {
            "json" => Ok(Format::Json),
            "cjs" | "cts" => detect_format(&text, Some(false)),
            "mjs" | "mts" => detect_format(&text, Some(true)),
            _ if is_unbuilt && is_typescript => detect_format(&text, None),
            _ => detect_format(&text, package::is_esm_package_scope(file)),
        };
        let (calls, instrumented, positions, compiled) = Default::default();
        let (format, file) = (format.map_err(LoadError::Syntax)?, file.to_owned());
        let snake_case_strings = OnceLock::new();
        Ok(Self {
            format,
            text,
            file,
            is_unbuilt,
            source_map,
            calls,
            instrumented,
            snake_case_strings,
            positions,
            input_versions,
            compiled,
        })
    }

    /// The source position of a QuickJS stack frame. `None` if the frame is in wrapper code.
    pub(super) fn find_frame_position(&self, position: Position) -> Option<SourcePosition> {
        let compute_position = || {
            let calls = self.calls.get_or_init(|| CallSites::from_source(&self.text));
            let (line, column) = calls.find_line_and_column(&self.text, position)?;
            Some(self.map_position(line, column))
        };
        self.positions.with(|positions| positions.entry(position).or_insert_with(compute_position).clone())
    }

    pub(super) fn get_source_map(&self) -> Option<&SourceMap> {
        self.source_map.get_or_init(|| SourceMap::read(&self.file, &self.text)).as_ref()
    }

    /// Applies the source map, if there is one, to a position in `text`.
    pub(super) fn map_position(&self, line: u32, column: u32) -> SourcePosition {
        let mapped_position = self.get_source_map().and_then(|map| map.find_source_position(line, column));
        mapped_position.unwrap_or_else(|| SourcePosition { file: self.file.clone(), line, column })
    }

    pub(super) fn find_failed_operation(&self, position: Position, class: &str) -> crate::engine::FailedOperation {
        self.calls.get_or_init(|| CallSites::from_source(&self.text)).find_failed_operation(&self.text, position, class)
    }

    pub(super) fn compile(&self, options: CompileOptions) -> Result<Arc<CompiledSource>, LoadError> {
        if let Some(compiled) = self.compiled.with(|cache| cache.get(&options).cloned()) {
            return Ok(compiled);
        }
        let instrumented = self.instrumented.get().filter(|_| options.is_instrumented);
        let text = instrumented.map_or(&self.text, |script| &script.text);
        let compile = |prefix: &str, body: &str, suffix: &str, goal| {
            let bytecode = Bytecode::compile(&options.name, &[prefix, body, suffix].concat(), goal)?;
            Ok(Arc::new(CompiledSource {
                bytecode,
                prefix_bytes: prefix.len() as u32,
                instrumented: instrumented.cloned(),
            }))
        };
        let compiled = if matches!(self.format, Format::Module(_)) {
            let wrapped_text = options.uses_function_scope.then(|| function_scope::wrap_module_body(text)).flatten();
            // A top-level `await` does not compile in the wrapper function.
            let wrapped_text = wrapped_text.and_then(|body| {
                compile(function_scope::WRAPPER_PREFIX, &body, &options.suffix, SourceKind::Module).ok()
            });
            wrapped_text.map_or_else(|| compile("", text, &options.suffix, SourceKind::Module), Ok)
        } else {
            let shebang_comment_prefix = if self.text.starts_with("#!") { "//" } else { "" };
            compile(&[COMMONJS_PREFIX, shebang_comment_prefix].concat(), text, "\n})", SourceKind::Script)
        };
        let compiled = compiled.map_err(|error| self.classify_compile_error(error))?;
        self.compiled.with(|cache| cache.insert(options, compiled.clone()));
        Ok(compiled)
    }

    /// A compile error is the plugin's fault only if Node would report it too.
    fn classify_compile_error(&self, mut error: SyntaxError) -> LoadError {
        if typescript::is_typescript(&self.file) {
            error.line = self.map_position(error.line, 1).line;
        }
        if self.is_unbuilt {
            LoadError::NeedsBuild(format!("the syntax at line {}", error.line))
        } else if syntax::is_valid_in_node(&self.text, matches!(self.format, Format::Module(_))) {
            LoadError::Unsupported(format!("valid JavaScript that the engine cannot compile: {}", error.message))
        } else {
            LoadError::Syntax(error)
        }
    }
}

pub(super) fn read_text(file: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode_with_bom_removal(&fs::read(file)?).0.into_owned())
}

/// Unless the file's extension or its package says, the syntax decides.
fn detect_format(text: &str, is_module: Option<bool>) -> Result<Format, SyntaxError> {
    match (syntax::summarize_module(text), is_module) {
        (Ok(summary), Some(false)) if summary.is_module => {
            let message = "Cannot use import or export outside a module: set \"type\": \"module\" in package.json";
            Err(SyntaxError {
                message: message.into(),
                line: summary.requests.first().map_or(1, |request| request.line),
            })
        }
        (_, Some(false)) => Ok(Format::CommonJs(OnceLock::new())),
        (Ok(summary), None) if summary.is_module => Ok(Format::Module(summary)),
        (_, None) if syntax::is_script(text) => Ok(Format::CommonJs(OnceLock::new())),
        (summary, _) => summary.map(Format::Module),
    }
}

/// A `package.json` has changed, and with it perhaps the format of any file.
pub(super) fn clear_caches() {
    SOURCE_CACHE.with(|sources| sources.clear());
    resolve::clear_caches();
    dependencies::clear_cache();
}
