//! `node:path`.

use super::build_invalid_type_error;
use crate::{
    engine::{Call, JsResult, Value, get_world, require},
    world::PathStyle,
};

pub(super) fn build_platform_exports() -> JsResult<Value> {
    require(if get_world().paths.style == PathStyle::Windows { "node:path/win32" } else { "node:path/posix" })
}

pub(super) fn build_exports(style: PathStyle) -> JsResult<Value> {
    Ok(Value::object()
        .with_stateless_method("resolve", move |call| {
            let parse_indexed_part = |(index, part)| parse_string(part, &format!("paths[{index}]"));
            let parts = call
                .args
                .iter()
                .enumerate()
                .map(|part| part.1.as_string().map_or_else(|| parse_indexed_part(part), Ok));
            Ok(resolve(style, &parts.collect::<JsResult<Vec<_>>>()?))
        })
        .with_stateless_method("join", move |call| {
            let parts = call.args.iter().map(|part| parse_string(part, "path")).collect::<JsResult<Vec<_>>>()?;
            Ok(style.join(&parts.iter().map(String::as_str).collect::<Vec<_>>()))
        })
        .with_stateless_method("relative", move |call| {
            let (from, to) = (parse_string(&call.arg(0), "from")?, parse_string(&call.arg(1), "to")?);
            Ok(style.relative(&resolve(style, &[from]), &resolve(style, &[to])))
        })
        .with_stateless_method("normalize", move |call| Ok(style.normalize(&parse_path_argument(call)?)))
        .with_stateless_method("isAbsolute", move |call| Ok(style.is_absolute(&parse_path_argument(call)?)))
        .with_stateless_method("dirname", move |call| Ok(Value::from(style.dirname(&parse_path_argument(call)?))))
        .with_stateless_method("extname", move |call| Ok(Value::from(style.extname(&parse_path_argument(call)?))))
        .with_stateless_method("basename", move |call| basename(style, call))
        .with_stateless_method("parse", move |call| {
            let path = parse_path_argument(call)?;
            let parts = style.parse(&path);
            let object = Value::object().with("root", parts.root).with("dir", parts.dir).with("base", parts.base);
            Ok(object.with("ext", parts.ext).with("name", parts.name))
        })
        .with_stateless_method("format", move |call| format_path(style, &call.arg(0)))
        .with_stateless_method("toNamespacedPath", move |call| Ok(to_namespaced_path(style, call.arg(0))))
        .with_stateless_method("matchesGlob", move |call| {
            let to_forward_slashes = |text: String| text.replace(style.separator(), "/");
            Ok(compile_glob(&to_forward_slashes(parse_string(&call.arg(1), "pattern")?))?
                .is_match(to_forward_slashes(parse_path_argument(call)?)))
        })
        .with("sep", style.separator())
        .with("delimiter", style.delimiter().to_string())
        .with_lazy_property("posix", || require("node:path/posix"))
        .with_lazy_property("win32", || require("node:path/win32")))
}

pub(super) fn parse_string(value: &Value, name: &str) -> JsResult<String> {
    value.as_string().ok_or_else(|| build_invalid_type_error(name, "of type string", value))
}

fn parse_path_argument(call: &Call) -> JsResult<String> {
    parse_string(&call.arg(0), "path")
}

fn resolve(style: PathStyle, parts: &[String]) -> String {
    let cwd = if style == PathStyle::Posix { "/host" } else { get_world().paths.host };
    style.resolve_all(&std::iter::once(cwd).chain(parts.iter().map(String::as_str)).collect::<Vec<_>>())
}

fn basename(style: PathStyle, call: &Call) -> JsResult<Value> {
    let suffix = call.args.get(1).filter(|suffix| !suffix.is_undefined());
    let suffix = suffix.map(|suffix| parse_string(suffix, "suffix")).transpose()?.unwrap_or_default();
    let path = parse_path_argument(call)?;
    let name = style.basename(&path);
    Ok(name.strip_suffix(&suffix).filter(|stem| !stem.is_empty() || path == suffix).unwrap_or(name).into())
}

fn format_path(style: PathStyle, parts: &Value) -> JsResult<String> {
    if parts.type_of() != "object" || parts.is_nullish() {
        return Err(build_invalid_type_error("pathObject", "of type object", parts));
    }
    let get_path_component =
        |name| parts.get(name).and_then(|value| if value.is_truthy() { value.to_text() } else { Ok(String::new()) });
    let (root, dir, mut base, ext) = (
        get_path_component("root")?,
        get_path_component("dir")?,
        get_path_component("base")?,
        get_path_component("ext")?,
    );
    if base.is_empty() {
        base = get_path_component("name")? + if ext.is_empty() || ext.starts_with('.') { "" } else { "." } + &ext;
    }
    Ok(if dir.is_empty() || dir == root { root + &base } else { dir + style.separator() + &base })
}

fn to_namespaced_path(style: PathStyle, value: Value) -> Value {
    let Some(path) = value.as_string().filter(|path| style == PathStyle::Windows && !path.is_empty()) else {
        return value;
    };
    let path = resolve(style, &[path]);
    match path.strip_prefix(r"\\") {
        Some(share) if !share.starts_with(['?', '.']) => format!(r"\\?\UNC\{share}").into(),
        None if !path.starts_with('\\') => format!(r"\\?\{path}").into(),
        _ => path.into(),
    }
}

/// A glob pattern with Node's semantics: a wildcard never matches the leading dot of a name.
pub(super) struct Glob {
    matcher: globset::GlobMatcher,
    /// The pattern segments that start with a literal dot.
    dot_segments: globset::GlobSet,
}

impl Glob {
    pub fn is_match(&self, path: impl AsRef<str>) -> bool {
        let mut names = path.as_ref().split('/');
        names.all(|name| !name.starts_with('.') || self.dot_segments.is_match(name))
            && self.matcher.is_match(path.as_ref())
    }
}

pub(super) fn compile_glob(pattern: &str) -> JsResult<Glob> {
    if ["?(", "*(", "+(", "@(", "!("].iter().any(|operator| pattern.contains(operator))
        || pattern
            .split('{')
            .skip(1)
            .any(|rest| rest.split(['}', ',', '/']).next().is_some_and(|range| range.contains("..")))
    {
        return Err(crate::engine::report_unsupported(format!("the extended glob pattern {pattern}")));
    }
    let compile = |pattern| globset::GlobBuilder::new(pattern).literal_separator(true).build();
    let build = || -> Result<_, globset::Error> {
        let dot_segments = pattern.split(['/', '{', ',', '}']).filter(|part| part.starts_with('.')).map(compile);
        let dot_segments = globset::GlobSet::new(dot_segments.collect::<Result<Vec<_>, _>>()?)?;
        Ok(Glob { matcher: compile(pattern)?.compile_matcher(), dot_segments })
    };
    // Node reads an unbalanced bracket as a literal character.
    build().map_err(|_| crate::engine::report_unsupported(format!("the glob pattern {pattern}")))
}
