//! TypeScript to JavaScript: as Node strips types, or as a compiler builds an unbuilt source.

mod strip_only;
mod type_exports;

use std::path::{Path, PathBuf};

use oxc_allocator::Allocator;
use oxc_codegen::{Codegen, CodegenOptions, CommentOptions};
use oxc_parser::Parser;
use oxc_resolver::CompilerOptions;
use oxc_semantic::{Scoping, SemanticBuilder};
use oxc_span::SourceType;
use oxc_transformer::{TransformOptions, Transformer};

use super::{
    package, resolve,
    source::{LoadError, is_in_node_modules},
    source_map::SourceMap,
    syntax::check_diagnostics,
};
use crate::engine::bytecode::SyntaxError;

pub(super) struct TranspileOutput {
    pub code: String,
    pub source_map: Option<SourceMap>,
    /// The other files that `code` depends on.
    pub inputs: Vec<PathBuf>,
}

pub(super) fn is_typescript(file: &Path) -> bool {
    file.extension().is_some_and(|extension| ["ts", "mts", "cts", "tsx"].iter().any(|known| extension == *known))
}

pub(super) fn transpile(file: &Path, text: &str, is_unbuilt: bool) -> Result<TranspileOutput, LoadError> {
    if !is_unbuilt && is_in_node_modules(file) {
        let message = "Stripping types is currently unsupported for files under node_modules".into();
        return Err(LoadError::Refused(
            "Error",
            "ERR_UNSUPPORTED_NODE_MODULES_TYPE_STRIPPING",
            SyntaxError { message, line: 1 },
        ));
    }
    let allocator = Allocator::default();
    let mut parsed = Parser::new(&allocator, text, SourceType::from_path(file).unwrap_or(SourceType::ts())).parse();
    check_diagnostics(text, &parsed.diagnostics).map_err(LoadError::Syntax)?;
    let (mut options, mut inputs) = (TransformOptions::default(), Vec::new());
    if is_unbuilt {
        inputs = type_exports::mark_type_reexports(file, &mut parsed.program);
        let build_tsconfig_error = |_| LoadError::NeedsBuild("a tsconfig.json that cannot be parsed".into());
        if let Some(tsconfig) = resolve::find_tsconfig(file).map_err(build_tsconfig_error)? {
            apply_compiler_options(&tsconfig.compiler_options, &mut options);
            inputs.extend(tsconfig.extended_paths().iter().cloned().chain([tsconfig.path().to_owned()]));
        }
    } else {
        strip_only::check_syntax(&parsed.program)?;
        options.typescript.only_remove_type_imports = true;
    }
    let scoping = SemanticBuilder::new().with_enum_eval(true).build(&parsed.program).semantic.into_scoping();
    if is_unbuilt
        && let Some(name) = find_build_time_global(file, text, &scoping, parsed.program.source_type.is_module())
    {
        return Err(LoadError::NeedsBuild(format!("the global {name}")));
    }
    let transform_result =
        Transformer::new(&allocator, file, &options).build_with_scoping(scoping, &mut parsed.program);
    check_diagnostics(text, &transform_result.diagnostics)
        .map_err(|error| LoadError::NeedsBuild(format!("the syntax at line {}", error.line)))?;
    let options = CodegenOptions {
        source_map_path: Some(file.into()),
        comments: CommentOptions::disabled(),
        ..CodegenOptions::default()
    };
    let output = Codegen::new().with_options(options).build(&parsed.program);
    let source_map = output.map.as_ref().map(|map| SourceMap::new(map, vec![Some(file.into())]));
    Ok(TranspileOutput { code: output.code, source_map, inputs })
}

fn apply_compiler_options(compiler_options: &CompilerOptions, options: &mut TransformOptions) {
    let target = compiler_options.target.as_deref().unwrap_or("esnext").to_ascii_lowercase();
    let has_native_class_fields =
        target.trim_start_matches("es").parse::<u32>().ok().is_none_or(|edition| edition >= 2022);
    let assigns_fields = !compiler_options.use_define_for_class_fields.unwrap_or(has_native_class_fields);
    options.assumptions.set_public_class_fields = assigns_fields;
    options.typescript.remove_class_fields_without_initializer = assigns_fields;
    options.typescript.only_remove_type_imports = compiler_options.verbatim_module_syntax == Some(true);
}

/// Finds a constant that a bundler replaces, or a CommonJS variable in an ES module that is compiled to CommonJS.
fn find_build_time_global(file: &Path, text: &str, scoping: &Scoping, is_module: bool) -> Option<String> {
    if text.contains("import.meta.env.") {
        return Some("import.meta.env".into());
    }
    let is_upper_case = |name: &str| !name.contains(char::is_lowercase);
    let is_build_time_constant = |name: &str| name.starts_with("__") && name.ends_with("__") && is_upper_case(name);
    let is_commonjs_variable = |name: &str| {
        ["require", "__dirname", "__filename"].contains(&name)
            && is_module
            && package::is_esm_package_scope(file) != Some(true)
    };
    let unresolved_names = scoping.root_unresolved_references().keys().map(|name| name.as_str());
    let is_declared_constant = |symbol: &_| {
        let flags = scoping.symbol_flags(*symbol);
        flags.is_ambient()
            && flags.is_variable()
            && is_upper_case(scoping.symbol_name(*symbol))
            && scoping.get_resolved_references(*symbol).any(|reference| reference.is_value())
    };
    let declared = scoping.symbol_ids().filter(is_declared_constant).map(|symbol| scoping.symbol_name(symbol));
    let names =
        unresolved_names.filter(|name| is_build_time_constant(name) || is_commonjs_variable(name)).chain(declared);
    // Code that tests for the name also runs without it.
    names.filter(|name| !text.contains(&format!("typeof {name}"))).min().map(String::from)
}
