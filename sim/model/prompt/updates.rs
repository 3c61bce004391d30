//! The `system/message` entries with which a session's log keeps its prompt current.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use indexmap::IndexMap;
use serde_json::json;

use super::{
    Assembly,
    part::{Definition, PromptPart, format_retirement_notice},
    registry::get_registry,
    render::join_sections,
};
use crate::{
    engine::{JsResult, Json, Thrown},
    hosts::Feature,
    model::{
        kernel::{Scope, has_feature},
        session::{
            Session, Surface,
            message::{MessageId, build_text_blocks},
        },
    },
    trace::Text,
};

/// The prompt of one session, as its log has it.
#[derive(Default)]
pub(super) struct PromptState {
    /// The sequence number and the text of the one system message, on a host without `SectionUpdates`.
    message: RefCell<Option<(u32, Text)>>,
    sections: RefCell<IndexMap<Text, PromptPart>>,
    is_complete: Cell<bool>,
    pub(super) pending_assembly_count: Cell<u32>,
    /// The definitions of each name at the last assembly that had any.
    definitions: RefCell<IndexMap<Text, Vec<Rc<Definition>>>>,
}

pub(super) fn get_prompt_state(scope: Scope) -> Rc<PromptState> {
    get_registry().states.borrow_mut().entry(scope).or_default().clone()
}

/// The part of a [`PromptState`] that outlives its agent.
pub struct LoggedPrompt {
    message: Option<(u32, Text)>,
    sections: IndexMap<Text, PromptPart>,
    is_complete: bool,
}

impl LoggedPrompt {
    pub fn capture(scope: Scope) -> Self {
        let state = get_prompt_state(scope);
        let (message, sections) = (state.message.borrow().clone(), state.sections.borrow().clone());
        Self { message, sections, is_complete: state.is_complete.get() }
    }

    pub fn restore(&self, scope: Scope) {
        let state = get_prompt_state(scope);
        state.message.replace(self.message.clone());
        state.sections.replace(self.sections.clone());
        state.is_complete.set(self.is_complete);
    }
}

impl PromptState {
    /// Keeps the `visible` definitions, and returns a notice for each logged section whose definitions are all disposed.
    pub(super) fn list_retirement_notices(
        &self,
        visible: &IndexMap<Text, Vec<Rc<Definition>>>,
    ) -> JsResult<Vec<PromptPart>> {
        let mut definitions = self.definitions.borrow_mut();
        definitions.extend(visible.clone());
        let retired_definitions: Vec<_> = definitions
            .iter()
            .filter(|(_, all)| all.iter().all(|definition| definition.disposal_index.get().is_some()))
            .filter(|(name, _)| self.sections.borrow().contains_key(*name))
            .filter_map(|(_, all)| all.iter().max_by_key(|definition| definition.disposal_index.get()).cloned())
            .collect();
        drop(definitions);
        retired_definitions.iter().map(|definition| definition.build_section_removal_notice()).collect()
    }

    /// Applies `sections`, and returns a message that has all of them.
    fn rebuild_sections(&self, sections: &[PromptPart]) -> SectionMessage {
        let (previous, is_complete) = (self.sections.take(), sections.iter().any(PromptPart::is_complete));
        let is_kept = |part: &&PromptPart| {
            !is_retired(part) && (is_complete || !part.text.is_empty() || previous.contains_key(&part.name))
        };
        let changes: Vec<_> = sections.iter().filter(is_kept).map(|part| (part.clone(), false)).collect();
        self.sections.replace(changes.iter().map(|(part, _)| (part.name.clone(), part.clone())).collect());
        self.is_complete.set(is_complete);
        SectionMessage { preamble: None, changes, is_reset: true, is_complete }
    }

    /// Applies `sections`, and returns the message that tells the model about the changes, if there are any.
    fn apply_sections(&self, sections: &[PromptPart]) -> Option<SectionMessage> {
        let mut logged_sections = self.sections.borrow_mut();
        let is_complete = sections.iter().any(PromptPart::is_complete);
        let is_mode_change = self.is_complete.replace(is_complete) != is_complete;
        let is_changed = |part: &&PromptPart| match logged_sections.get(&part.name) {
            None => !is_retired(part) && (is_complete || !part.text.is_empty()),
            Some(_) if is_mode_change => is_retired(part) || is_complete || !part.text.is_empty(),
            Some(old) => is_retired(part) || old.text != part.text || old.order != part.order,
        };
        let changes: Vec<_> = sections.iter().filter(is_changed).collect();
        if changes.is_empty() && !is_mode_change {
            return None;
        }
        let is_reset = is_complete || is_mode_change;
        let mut message = SectionMessage { is_reset, is_complete, ..SectionMessage::default() };
        if is_reset && !logged_sections.is_empty() {
            let effect = match (sections.iter().any(|part| !is_retired(part) && !part.text.is_empty()), is_complete) {
                (false, _) => "none of the earlier system-prompt sections apply",
                (true, true) => "the following complete system prompt replaces all earlier system-prompt sections",
                (true, false) => "the following system-prompt sections replace all earlier system-prompt sections",
            };
            message.preamble = Some(format!("From this point onward, {effect}."));
            logged_sections.clear();
        }
        for part in changes {
            let old = match is_retired(part) {
                true => logged_sections.shift_remove(&part.name),
                false => logged_sections.insert(part.name.clone(), part.clone()),
            };
            message.changes.push((part.clone(), old.is_some_and(|old| old.text != part.text)));
        }
        Some(message)
    }
}

fn is_retired(part: &PromptPart) -> bool {
    part.retire == Some(true)
}

/// A system message on a host with `SectionUpdates`.
#[derive(Default)]
struct SectionMessage {
    preamble: Option<String>,
    /// Each section, and whether it replaces another text.
    changes: Vec<(PromptPart, bool)>,
    is_reset: bool,
    is_complete: bool,
}

impl SectionMessage {
    fn to_json(&self, id: MessageId) -> Json {
        let (mut content, mut sections) = (Vec::new(), Vec::new());
        let mut add_text = |text: &str| {
            content.push(json!({"type": "text", "text": text.trim()}));
            content.len() - 1
        };
        self.preamble.as_deref().map(&mut add_text);
        for (part @ PromptPart { name, text, .. }, replaces_text) in &self.changes {
            if is_retired(part) {
                sections.push(json!({"name": name, "state": "retired", "noticeIndex": [add_text(text)]}));
                continue;
            }
            let notice = replaces_text.then(|| match &part.replacement {
                Some(notice) => notice.to_string(),
                None if text.is_empty() => format_retirement_notice(name),
                None => format!("The following replaces the earlier instructions from {name}."),
            });
            let notice_index = notice.filter(|notice| !notice.trim().is_empty()).map(|notice| add_text(&notice));
            let mut section =
                json!({"name": name, "order": part.order, "state": "active", "contentIndex": add_text(text)});
            if let Some(index) = notice_index {
                section["noticeIndex"] = json!([index]);
            }
            sections.push(section);
        }
        let mut source = json!({"kind": "system-prompt", "sections": sections});
        for (key, is_set) in [("reset", self.is_reset), ("complete", self.is_complete)] {
            if is_set {
                source[key] = true.into();
            }
        }
        json!({"role": "system", "content": content, "source": source, "id": id.text()})
    }
}

/// The rendered prompt of one step.
pub struct RenderedPrompt(Rc<[PromptPart]>);

impl RenderedPrompt {
    pub fn render(assembly: &Assembly, scope: Scope) -> JsResult<Self> {
        let rendered = assembly.rendered_sections.clone();
        rendered.map_or_else(|| assembly.render_sections(scope).map(Into::into), Ok).map(Self)
    }

    /// The text of this step's sections.
    pub fn get_text(&self) -> Text {
        join_sections(&*self.0)
    }

    /// Logs the changes since the session's last request. Returns the prompt that is then in effect.
    pub fn log_changes(&self, session: &Session, turn: u32, step: u32) -> JsResult<Text> {
        let state = get_prompt_state(session.scope);
        let append = |surface, build_message: Box<dyn Fn(MessageId) -> Json>| {
            let id = MessageId::next();
            session.append_as(
                "system/message",
                surface,
                move || json!({"turn": turn, "step": step, "message": build_message(id)}),
            )
        };
        if !has_feature(Feature::SectionUpdates) {
            let (text, last) = (self.get_text(), state.message.borrow().clone());
            if last.as_ref().is_none_or(|(_, last_text)| *last_text != text) {
                let (surface, logged_sections) =
                    (last.map_or(Surface::Appended(0..0), |(seq, _)| Surface::Replacing(seq)), text.clone());
                let build_message = move |id: MessageId| {
                    let content =
                        if logged_sections.is_empty() { json!([]) } else { build_text_blocks(&logged_sections) };
                    json!({"role": "system", "content": content, "source": {"kind": "system-prompt"}, "id": id.text()})
                };
                state.message.replace(Some((append(surface, Box::new(build_message))?, text.clone())));
            }
            return Ok(text);
        }
        let is_new = |part: &PromptPart| !part.text.is_empty() && !is_retired(part);
        if self.0.iter().any(|part| part.order.is_none() && is_new(part)) {
            return Err(Thrown::error("session event \"system/message\" carries non-JSON-serializable data"));
        }
        if session.needs_prompt_rebuild() {
            let mut messages = session.list_system_messages().into_iter();
            let head = messages.next().map_or(Surface::Appended(0..0), |(seq, _)| Surface::Replacing(seq));
            for (seq, _) in messages.filter(|&(_, has_content)| has_content) {
                append(Surface::Replacing(seq), Box::new(|id| SectionMessage::default().to_json(id)))?;
            }
            let message = state.rebuild_sections(&self.0);
            append(head, Box::new(move |id| message.to_json(id)))?;
        } else if let Some(message) =
            state.apply_sections(&self.0).or_else(|| session.is_surface_empty().then(SectionMessage::default))
        {
            append(Surface::Appended(0..0), Box::new(move |id| message.to_json(id)))?;
        }
        let mut sections: Vec<_> = state.sections.borrow().values().cloned().collect();
        sections.sort_by(PromptPart::compare_sections);
        Ok(join_sections(&sections))
    }
}
