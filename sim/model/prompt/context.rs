//! The runtime context: the parts of the prompt that reach the model as a message in the user's role.

use std::{borrow::Cow, cell::RefCell, rc::Rc, sync::LazyLock};

use regex::Regex;
use serde_json::json;

use super::{
    Assembly, AssemblyContext,
    part::{Definition, PromptPart},
    registry::get_registry,
    render::render_contexts,
};
use crate::{
    engine::{JsResult, Json},
    hosts::Feature,
    model::{
        kernel::{Scope, has_feature},
        session::{
            directory::to_json_string,
            message::{MessageProducer, extract_text},
        },
    },
    trace::{CONTEXT_PREAMBLE, CONTEXT_REMINDER_PREFIXES, CONTEXT_REMINDER_SUFFIX, Text},
};

pub(super) const DIRECTORY_CONTEXT: &str = "working-directory:current";
const EMPTY_CONTEXT_MESSAGE: &str = "Current runtime context: none. Earlier runtime-context snapshots no longer apply.";

pub(super) fn describe_directory(assembly_context: &AssemblyContext) -> Text {
    let directory = assembly_context.session.as_ref().map(|session| to_json_string(&session.directory()));
    directory.map(|directory| format!("Current working directory: {directory}.")).unwrap_or_default().into()
}

/// Whether `scope` shows only the required contexts.
pub(super) fn is_context_suppressed(scope: Scope) -> bool {
    !get_registry().context_suppressors.list_all(scope).is_empty()
}

/// Evaluates the `accepted` contexts again, and restores the required ones that a listener removed.
fn refresh_contexts(accepted: &[PromptPart], assembly_context: &AssemblyContext) -> JsResult<Vec<PromptPart>> {
    let definitions = get_registry().contexts.merge_layers(assembly_context.scope);
    let is_suppressed = is_context_suppressed(assembly_context.scope);
    let mut contexts = Vec::new();
    for part in accepted {
        let definition = definitions.get(&part.name);
        if !is_suppressed || definition.is_some_and(|definition| definition.is_required()) {
            contexts
                .push(definition.map_or_else(|| Ok(part.clone()), |definition| definition.evaluate(assembly_context))?);
        }
    }
    let is_missing = |definition: &&Rc<Definition>| {
        definition.is_required() && accepted.iter().all(|part| part.name != definition.name)
    };
    for definition in definitions.values().filter(is_missing) {
        let part = definition.evaluate(assembly_context)?;
        let has_higher_order =
            |other: &PromptPart| definitions.contains_key(&other.name) && other.compare_orders(&part).is_gt();
        contexts.insert(contexts.iter().position(has_higher_order).unwrap_or(contexts.len()), part);
    }
    Ok(contexts)
}

fn escape_closing_tags(text: &str) -> Cow<'_, str> {
    static CLOSING_TAG_PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)<(/system-reminder\s*>)").expect("it is a valid pattern"));
    // Compiling the pattern costs more than a short run.
    if text.contains("</") { CLOSING_TAG_PATTERN.replace_all(text, r"<\$1") } else { text.into() }
}

/// The last runtime context message of a session.
#[derive(Clone, Default)]
pub struct RuntimeContext(RefCell<Option<Rc<Json>>>);

impl RuntimeContext {
    /// Makes the next snapshot differ from the last one, which is no longer in the conversation.
    pub fn invalidate(&self) {
        self.0.replace(Some(Rc::default()));
    }

    pub fn restore(&self, stored: &Self) {
        self.0.replace(stored.0.borrow().clone());
    }

    /// Keeps `message` if it is a runtime context message.
    pub fn observe_message(&self, message: &Rc<Json>) {
        if MessageProducer::RuntimeContext.is_source_of(message) {
            self.0.replace(Some(message.clone()));
        }
    }

    /// Returns a message with the contexts of `assembly`, if they differ from the last ones sent.
    pub fn build_message(&self, assembly: &Assembly, scope: Scope) -> JsResult<Option<Json>> {
        Ok(self.build_snapshot(&render_contexts(&assembly.contexts, assembly, scope)?))
    }

    /// Like [`Self::build_message`], but evaluates the contexts again.
    pub fn build_refreshed_message(&self, assembly: &Assembly, context: &AssemblyContext) -> JsResult<Option<Json>> {
        let contexts = refresh_contexts(&assembly.contexts, context)?;
        Ok(self.build_snapshot(&render_contexts(&contexts, assembly, context.scope)?))
    }

    fn build_snapshot(&self, contexts: &[(Text, Text)]) -> Option<Json> {
        let (last, is_reminder) = (self.0.borrow(), has_feature(Feature::ContextReminder));
        if last.is_none() && contexts.is_empty() {
            return None;
        }
        let sections: Json = contexts.iter().map(|(name, text)| json!({"name": name, "text": text})).collect();
        if is_reminder && last.as_ref().is_some_and(|last| last["source"]["sections"] == sections) {
            return None;
        }
        let body = contexts.iter().map(|(_, text)| &**text).collect::<Vec<_>>().join("\n\n");
        let text = match (is_reminder, contexts.is_empty()) {
            (false, true) => EMPTY_CONTEXT_MESSAGE.into(),
            (false, false) => format!("{CONTEXT_PREAMBLE}\n\n{body}"),
            (true, true) => format!("<system-reminder>\n{EMPTY_CONTEXT_MESSAGE}{CONTEXT_REMINDER_SUFFIX}"),
            (true, false) => {
                let prefix = CONTEXT_REMINDER_PREFIXES[usize::from(last.is_some())];
                format!("{prefix}\n\n{}{CONTEXT_REMINDER_SUFFIX}", escape_closing_tags(&body))
            }
        };
        if !is_reminder && last.as_ref().is_some_and(|last| extract_text(&last["content"]) == text) {
            return None;
        }
        let mut message = MessageProducer::RuntimeContext.build_message(&text);
        if is_reminder || !contexts.is_empty() {
            message["source"]["form"] = "snapshot".into();
            message["source"]["sections"] = sections;
        }
        Some(message)
    }
}
