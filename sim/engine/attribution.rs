//! Attributes running code to a plugin: the nearest plugin frame, else the plugin that registered the running callback.

use std::cell::RefCell;

use super::{Thrown, Value, get_engine, instrumentation::restore_column};
use crate::trace::{Attribution, ErrorOrigin, Failure, SourceLocation, Text};

/// The classes of the errors that the engine itself raises.
const ENGINE_ERROR_CLASSES: [&str; 5] = ["TypeError", "ReferenceError", "RangeError", "SyntaxError", "URIError"];

/// The owner of a stack frame's code.
pub enum Frame {
    Plugin(Text, SourceLocation),
    /// A library that this plugin imported.
    Dependency(Text),
}

/// The source position of a stack frame.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
    pub kind: PositionKind,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum PositionKind {
    Innermost,
    /// Any frame but the innermost.
    Caller,
    /// The start of a function.
    Definition,
}

#[derive(Default)]
pub(super) struct AttributionState {
    running: RefCell<Attribution>,
}

impl AttributionState {
    pub(super) fn running(&self) -> Attribution {
        self.running.borrow().clone()
    }
}

pub fn get_attribution() -> Attribution {
    attribute_frames(get_frames(&super::stack::capture_frames()))
}

/// Returns the plugin and line that define `function`, or `None` if no plugin does.
pub fn get_function_attribution(function: &Value) -> Option<Attribution> {
    let (file, line) = (function.get("fileName").ok()?.as_string()?, function.get("lineNumber").ok()?.as_f64()?);
    let column = restore_column(&file, line as u32, function.get("columnNumber").ok()?.as_f64()? as u32);
    match (get_engine().embedder.resolve_frame)(
        &file,
        Position { line: line as u32, column, kind: PositionKind::Definition },
    )? {
        Frame::Plugin(plugin, site) => Some(Attribution { plugin: Some(plugin), site: Some(site) }),
        Frame::Dependency(_) => None,
    }
}

/// Whether a plugin's callback is on the stack.
pub fn is_in_callback() -> bool {
    get_engine().attribution.running.borrow().plugin.is_some()
}

/// Runs `body` with `author` as the attribution of the running callback.
pub fn with_attribution<T>(author: &Attribution, body: impl FnOnce() -> T) -> T {
    let running = &get_engine().attribution.running;
    let outer = running.replace(author.clone());
    let result = body();
    running.replace(outer);
    result
}

/// Returns the attribution, message and plugin frames of `thrown`.
pub fn describe_exception(thrown: &Thrown) -> (Attribution, Failure) {
    let get_plugin_call_site = |frame| match frame {
        Frame::Plugin(_, site) => Some(site),
        Frame::Dependency(_) => None,
    };
    let stack = get_frames(thrown).into_iter().filter_map(get_plugin_call_site).collect();
    (attribute_frames(get_frames(thrown)), Failure { message: thrown.text(), stack, origin: get_error_origin(thrown) })
}

fn get_error_origin(thrown: &Thrown) -> ErrorOrigin {
    let Some(stack) = get_stack_text(thrown) else { return ErrorOrigin::Plugin };
    let embedder = get_engine().embedder;
    let frame = stack.lines().find(|line| line.trim_start().starts_with("at "));
    let Some((file, line, column)) = frame.and_then(parse_frame_position) else { return ErrorOrigin::Runtime };
    // QuickJS also gives the text of `JSON.parse` this file name, in a frame that has no function.
    if file == "<input>" && frame.is_some_and(|frame| frame.ends_with(')')) {
        return ErrorOrigin::Evaluated;
    }
    let position = Position { line, column, kind: PositionKind::Innermost };
    let is_instance_of = |class: &&str| {
        let expected = Value::global(class).and_then(|class| class.get("prototype"));
        matches!((thrown.0.prototype(), expected), (Ok(actual), Ok(expected)) if actual.is(&expected))
    };
    let engine_class = ENGINE_ERROR_CLASSES.into_iter().find(is_instance_of);
    let is_explicitly_constructed = engine_class.is_none_or(|class| {
        (embedder.find_failed_operation)(file, position, class).is_some_and(|operation| operation.constructs_error)
    });
    match (embedder.resolve_frame)(file, position).filter(|_| is_explicitly_constructed) {
        Some(Frame::Plugin(..)) => ErrorOrigin::Plugin,
        Some(Frame::Dependency(_)) => ErrorOrigin::Library,
        None => ErrorOrigin::Runtime,
    }
}

fn attribute_frames(frames: Vec<Frame>) -> Attribution {
    let mut importer = None;
    for frame in frames {
        match frame {
            Frame::Plugin(plugin, site) => return Attribution { plugin: Some(plugin), site: Some(site) },
            Frame::Dependency(plugin) => importer = importer.or(Some(plugin)),
        }
    }
    let running = get_engine().attribution.running();
    if running.plugin.is_some() { running } else { Attribution { plugin: importer, site: None } }
}

fn get_stack_text(thrown: &Thrown) -> Option<String> {
    // An error stores its frames in an internal slot, unless `stack` was assigned.
    let stack = match thrown.0.get_own_member("stack") {
        Ok(None) if thrown.0.is_error() => thrown.0.get_stack_frames(),
        _ => thrown.0.get("stack"),
    };
    stack.ok()?.as_string()
}

fn get_frames(thrown: &Thrown) -> Vec<Frame> {
    let Some(stack) = get_stack_text(thrown) else { return Vec::new() };
    let resolve_frame = |(depth, frame)| {
        let (file, position) = parse_frame(depth, frame)?;
        (get_engine().embedder.resolve_frame)(file, position)
    };
    stack.lines().filter(|line| line.trim_start().starts_with("at ")).enumerate().filter_map(resolve_frame).collect()
}

/// Replaces each position in `frames`, which QuickJS formatted, by the position in the source file.
pub fn apply_source_maps(frames: &str) -> String {
    let map_frame = |depth, frame: &str| {
        let (file, position) = parse_frame(depth, frame)?;
        let mapped_position = (get_engine().embedder.format_source_position)(file, position)?;
        Some(frame.replace(&format!("{file}:{}:{}", position.line, position.column), &mapped_position))
    };
    let lines =
        frames.lines().enumerate().map(|(depth, frame)| map_frame(depth, frame).unwrap_or_else(|| frame.into()));
    lines.collect::<Vec<_>>().join("\n")
}

fn parse_frame(depth: usize, frame: &str) -> Option<(&str, Position)> {
    let (file, line, column) = parse_frame_position(frame)?;
    Some((
        file,
        Position { line, column, kind: if depth == 0 { PositionKind::Innermost } else { PositionKind::Caller } },
    ))
}

/// Reads `at name (file:line:column)`, or the bare `at file:line:column` of a syntax error.
pub(super) fn parse_frame_position(frame: &str) -> Option<(&str, u32, u32)> {
    let frame = frame.trim_start().strip_prefix("at ")?;
    let location = frame
        .strip_suffix(')')
        .and_then(|call_text| call_text.split_once(" ("))
        .map_or(frame, |(_, location)| location);
    let (location, column) = location.rsplit_once(':')?;
    let (file, line) = location.rsplit_once(':')?;
    Some((file, line.parse().ok()?, column.parse().ok()?))
}
