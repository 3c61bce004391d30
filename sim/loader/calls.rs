//! Finds the first line of a multi-line call.
//!
//! QuickJS reports a call at the last position that it recorded before the call: the last identifier in the arguments,
//! or else the first argument. Reports need the line on which the call starts.

use oxc_allocator::Allocator;
use oxc_ast::{
    AstKind,
    ast::{Argument, ChainElement, Expression, SimpleAssignmentTarget, StaticMemberExpression},
};
use oxc_ast_visit::{Visit, walk};
use oxc_parser::Parser;
use oxc_span::{GetSpan, SourceType, Span};

use crate::engine::{FailedOperation, Position, PositionKind};

pub(super) struct CallSites {
    line_starts: Vec<u32>,
    /// Sorted by `recorded_offset`. Among equal offsets, the outermost call is last.
    calls: Vec<CallSite>,
    /// The class name and the span of each call of an error class, like `new TypeError(…)`.
    error_constructions: Vec<(String, Span)>,
    assigned_variables: Vec<Span>,
}

/// All are offsets in the text.
struct CallSite {
    recorded_offset: u32,
    /// Where other code begins: the end of the call, or a function among its last arguments.
    end_offset: u32,
    /// The last variable or method name in the call. QuickJS reports a call of a non-function there.
    last_name_offset: u32,
    callee: Span,
    is_new: bool,
}

/// The visitor's state in the current function.
#[derive(Default)]
struct FunctionState {
    recorded_offset: u32,
    function_start: Option<u32>,
    last_name_offset: u32,
}

#[derive(Default)]
struct CallVisitor<'a> {
    text: &'a str,
    state: FunctionState,
    outer: Vec<FunctionState>,
    calls: Vec<CallSite>,
    error_constructions: Vec<(String, Span)>,
    assigned_variables: Vec<Span>,
}

impl CallSites {
    pub(super) fn from_source(text: &str) -> Self {
        let (allocator, mut visitor) = (Allocator::default(), CallVisitor { text, ..CallVisitor::default() });
        visitor.visit_program(&Parser::new(&allocator, text, SourceType::unambiguous()).parse().program);
        visitor.calls.sort_by_key(|call| call.recorded_offset);
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end as u32 + 1);
        Self {
            line_starts: [0].into_iter().chain(line_ends).collect(),
            calls: visitor.calls,
            error_constructions: visitor.error_constructions,
            assigned_variables: visitor.assigned_variables,
        }
    }

    /// Describes the code at `position` in `text`, which raised an error of `class`.
    pub(super) fn find_failed_operation(&self, text: &str, position: Position, class: &str) -> FailedOperation {
        let line_index = (position.line as usize).wrapping_sub(1);
        let Some(&start) = self.line_starts.get(line_index) else { return FailedOperation::default() };
        let (offset, end) = (start + position.column.saturating_sub(1), self.line_starts.get(line_index + 1));
        let is_error_construction =
            |(name, span): &(String, Span)| name == class && (span.start..span.end).contains(&offset);
        let is_call_at_offset =
            |call: &&CallSite| call.last_name_offset == offset || (call.is_new && call.callee.start == offset);
        let mut calls = self.calls.iter().filter(is_call_at_offset);
        let call = calls.next().filter(|_| calls.next().is_none());
        let assignments =
            self.assigned_variables[self.assigned_variables.partition_point(|span| span.start < start)..].iter();
        let assignments = assignments.take_while(|span| end.is_none_or(|end| span.start < *end));
        FailedOperation {
            constructs_error: self.error_constructions.iter().any(is_error_construction),
            callee: call.and_then(|call| format_callee(call.callee.source_text(text))),
            is_new: call.is_some_and(|call| call.is_new),
            assigned_variables: assignments.map(|span| span.source_text(text).into()).collect(),
        }
    }

    /// Returns the line and UTF-16 column of a frame in `text`. `None` if the frame is beyond the last line.
    pub(super) fn find_line_and_column(
        &self,
        text: &str,
        Position { line, column, kind }: Position,
    ) -> Option<(u32, u32)> {
        let start = *self.line_starts.get((line as usize).checked_sub(1)?)?;
        let offset = start + column.saturating_sub(1);
        let before = self.calls[..self.calls.partition_point(|call| call.recorded_offset <= offset)].iter().rev();
        let mut candidates =
            before.take_while(|call| call.recorded_offset >= start).filter(|call| offset < call.end_offset);
        let call = match kind {
            PositionKind::Caller => candidates.next(),
            // The innermost frame of an error is where it was thrown, or where `new` made it.
            PositionKind::Innermost => candidates.find(|call| call.is_new),
            PositionKind::Definition => None,
        };
        let (line, offset) = call.map_or((line, offset), |call| {
            (self.line_starts.partition_point(|start| *start < call.callee.end) as u32, call.callee.end - 1)
        });
        let prefix = &text[self.line_starts[line as usize - 1] as usize..text.floor_char_boundary(offset as usize)];
        Some((line, prefix.encode_utf16().count() as u32 + 1))
    }
}

/// Prints the expression `source` as V8's error messages do. `None` for a form that is not covered.
fn format_callee(source: &str) -> Option<String> {
    fn format(expression: &Expression) -> Option<String> {
        Some(match expression.without_parentheses() {
            Expression::Identifier(name) => name.name.to_string(),
            Expression::ThisExpression(_) => "this".into(),
            Expression::AwaitExpression(_) | Expression::NewExpression(_) => "(intermediate value)".into(),
            Expression::CallExpression(call) => format!("{}(...)", format(&call.callee)?),
            Expression::StaticMemberExpression(member) => format_member(member)?,
            Expression::ChainExpression(chain) => match &chain.expression {
                ChainElement::StaticMemberExpression(member) => format_member(member)?,
                _ => return None,
            },
            Expression::ComputedMemberExpression(member) if !member.optional => match &member.expression {
                Expression::StringLiteral(key) => {
                    format!("{}.{}", format(&member.object)?, key.raw?.trim_matches(['\'', '"']))
                }
                key => format!("{}[{}]", format(&member.object)?, format(key)?),
            },
            Expression::NumericLiteral(number) => number.value.to_string(),
            _ => return None,
        })
    }
    fn format_member(member: &StaticMemberExpression) -> Option<String> {
        Some(format!("{}{}.{}", format(&member.object)?, if member.optional { "?" } else { "" }, member.property.name))
    }
    format(&Parser::new(&Allocator::default(), source, SourceType::mjs()).parse_expression().ok()?)
}

impl CallVisitor<'_> {
    fn record_offset(&mut self, offset: u32) {
        if offset > self.state.recorded_offset {
            self.state = FunctionState { recorded_offset: offset, function_start: None, ..self.state };
        }
    }

    fn add_error_construction(&mut self, callee: Span, span: Span) {
        let name = callee.source_text(self.text).rsplit('.').next().unwrap_or_default();
        if name.ends_with("Error") {
            self.error_constructions.push((name.into(), span));
        }
    }

    fn leave_call(&mut self, callee: Span, arguments: &[Argument], end: u32, is_new: bool) {
        let function_start = self.state.function_start;
        let first = arguments.first().map_or(end - 1, |first| first.span().start);
        // A number has the right line, but the column of whatever came before it.
        let before = &self.text.as_bytes()[..first as usize];
        let line_start = || memchr::memrchr(b'\n', before).map_or(0, |line_end| line_end as u32 + 1);
        let is_first_argument_numeric = matches!(arguments.first(), Some(Argument::NumericLiteral(_)));
        self.record_offset(if is_first_argument_numeric { line_start() } else { first });
        let end_offset =
            function_start.filter(|start| *start >= self.state.recorded_offset).map_or(end, |start| start + 1);
        let FunctionState { recorded_offset, last_name_offset, .. } = self.state;
        self.calls.push(CallSite { recorded_offset, end_offset, last_name_offset, callee, is_new });
    }
}

impl<'a> Visit<'a> for CallVisitor<'_> {
    fn visit_simple_assignment_target(&mut self, target: &SimpleAssignmentTarget<'a>) {
        if let SimpleAssignmentTarget::AssignmentTargetIdentifier(name) = target {
            self.assigned_variables.push(name.span);
        }
        walk::walk_simple_assignment_target(self, target);
    }

    fn enter_node(&mut self, kind: AstKind<'a>) {
        match kind {
            AstKind::IdentifierReference(name) => {
                self.record_offset(name.span.start);
                self.state.last_name_offset = name.span.start;
            }
            _ if kind.is_function_like() => {
                self.state.function_start.get_or_insert(kind.span().start);
                self.outer.push(std::mem::take(&mut self.state));
            }
            _ => {}
        }
    }

    fn leave_node(&mut self, kind: AstKind<'a>) {
        match kind {
            AstKind::CallExpression(call) => {
                if let Expression::StaticMemberExpression(method) = &call.callee {
                    self.state.last_name_offset = self.state.last_name_offset.max(method.property.span.start);
                }
                self.add_error_construction(call.callee.span(), call.span);
                self.leave_call(call.callee.span(), &call.arguments, call.span.end, false)
            }
            AstKind::NewExpression(call) => {
                self.add_error_construction(call.callee.span(), call.span);
                self.leave_call(call.callee.span(), &call.arguments, call.span.end, true)
            }
            _ if kind.is_function_like() => self.state = self.outer.pop().unwrap_or_default(),
            _ => {}
        }
    }
}
