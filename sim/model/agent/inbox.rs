//! An agent's two queues of pending messages.

use std::{
    cell::{Cell, OnceCell, RefCell},
    ops::Range,
    rc::Rc,
};

use serde_json::json;

use super::Agent;
use crate::{
    engine::{JsResult, Json, Thrown, Value},
    hosts::Feature,
    model::{kernel::has_feature, llm::Script},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    NextTurn,
    NextStep,
}

pub struct Message {
    pub(super) json: Rc<Json>,
    /// Becomes the agent's script when the message is claimed.
    script: Cell<Option<Script>>,
    js_object: OnceCell<Value>,
}

#[derive(Default)]
pub(super) struct Inbox {
    queues: [RefCell<Vec<Rc<Message>>>; 2],
    /// The messages claimed for a step that has not started. Each has the flag of whether it brought the script.
    claimed_messages: RefCell<Vec<(Rc<Message>, bool)>>,
}

impl Queue {
    pub(super) const ALL: [Self; 2] = [Self::NextTurn, Self::NextStep];

    fn name(self) -> &'static str {
        ["next-turn", "next-step"][self as usize]
    }

    pub(super) fn from_name(name: &Value) -> JsResult<Self> {
        let name = name.to_text()?;
        Self::ALL
            .into_iter()
            .find(|queue| queue.name() == name)
            .ok_or_else(|| Thrown::type_error(format!("unknown inbox target \"{name}\"")))
    }
}

impl Message {
    pub fn new(json: Json, script: Option<Script>) -> Rc<Self> {
        Rc::new(Self { json: json.into(), script: script.into(), js_object: OnceCell::new() })
    }

    /// `entry` is the session event type to name in the error if `message` is not JSON-serializable.
    pub(super) fn from_js(message: &Value, entry: &str) -> JsResult<Rc<Self>> {
        let build_error = || Thrown::error(format!("session event \"{entry}\" carries non-JSON-serializable data"));
        Ok(Self::new(message.to_lossless_json()?.ok_or_else(build_error)?, None))
    }

    pub(super) fn get_js_object(&self) -> Value {
        self.js_object.get_or_init(|| Value::from_json_frozen(&self.json)).clone()
    }

    pub(super) fn is(&self, js_object: &Value) -> bool {
        self.js_object.get().is_some_and(|own| own.is(js_object))
    }
}

pub(super) fn to_js_objects(messages: &[Rc<Message>]) -> Value {
    Value::array(messages.iter().map(|message| message.get_js_object()))
}

impl Inbox {
    pub(super) fn list(&self, queue: Queue) -> Vec<Rc<Message>> {
        self.queues[queue as usize].borrow().clone()
    }

    pub(super) fn length(&self, queue: Queue) -> usize {
        self.queues[queue as usize].borrow().len()
    }

    /// Sets the messages of `queue` without logging the change.
    pub(super) fn restore(&self, queue: Queue, messages: &[Json]) {
        self.queues[queue as usize].replace(messages.iter().map(|json| Message::new(json.clone(), None)).collect());
    }

    pub(super) fn clear_claimed_messages(&self) {
        self.claimed_messages.take();
    }

    pub(super) fn has_pending_messages(&self) -> bool {
        Queue::ALL.into_iter().any(|queue| self.length(queue) > 0)
    }

    pub(super) fn locate(&self, id: &Json) -> Option<(Queue, usize)> {
        let index =
            |queue: Queue| self.queues[queue as usize].borrow().iter().position(|message| message.json["id"] == *id);
        Queue::ALL.into_iter().find_map(|queue| Some((queue, index(queue)?)))
    }
}

impl Agent {
    pub(super) fn enqueue(&self, queue: Queue, message: Rc<Message>) -> JsResult<()> {
        self.splice(queue, usize::MAX..usize::MAX, vec![message]).map(drop)
    }

    /// Replaces `range` of `queue` with `inserted`, and reports the removed messages as discarded.
    pub(super) fn splice(
        &self,
        queue: Queue,
        range: Range<usize>,
        inserted: Vec<Rc<Message>>,
    ) -> JsResult<Vec<Rc<Message>>> {
        let removed = self.splice_and_log(queue, range, &inserted, Some("canceled"))?;
        for (event, messages) in [("agent/inbox/discarded", &removed), ("agent/inbox/inserted", &inserted)] {
            messages.iter().for_each(|message| {
                self.emit_isolated(event, |payload| payload.with("message", message.get_js_object()))
            });
        }
        Ok(removed)
    }

    pub(super) fn clear_inbox(&self) -> JsResult<()> {
        self.inbox.clear_claimed_messages();
        Queue::ALL.into_iter().rev().try_for_each(|queue| self.splice(queue, 0..usize::MAX, Vec::new()).map(drop))
    }

    /// Takes every next-step message, and on a turn's first step one next-turn message.
    pub(super) fn claim(&self, is_first_step: bool) -> JsResult<Vec<Rc<Message>>> {
        let mut claimed = self.splice_and_log(Queue::NextStep, 0..usize::MAX, &[], None)?;
        claimed.extend(self.splice_and_log(Queue::NextTurn, 0..is_first_step.into(), &[], None)?);
        for message in &claimed {
            let script = message.script.take();
            self.inbox.claimed_messages.borrow_mut().push((message.clone(), script.is_some()));
            if let Some(script) = script {
                self.script.replace(script);
            }
        }
        for message in &claimed {
            self.emit_isolated("agent/inbox/claimed", |payload| {
                payload.with("message", message.get_js_object()).with("turn", self.turn_count.get())
            });
        }
        Ok(claimed)
    }

    /// Puts the messages of a step that failed before its start back in the inbox.
    pub(super) fn requeue_claimed_messages(&self) -> JsResult<()> {
        if !has_feature(Feature::ReturnedClaims) {
            return Ok(());
        }
        let mut messages = Vec::new();
        for (message, has_script) in self.inbox.claimed_messages.take() {
            if self.inbox.locate(&message.json["id"]).is_none() {
                message.script.set(has_script.then(|| self.script.take()));
                messages.push(message);
            }
        }
        self.splice(Queue::NextTurn, 0..0, messages).map(drop)
    }

    fn splice_and_log(
        &self,
        queue: Queue,
        range: Range<usize>,
        inserted: &[Rc<Message>],
        outcome: Option<&'static str>,
    ) -> JsResult<Vec<Rc<Message>>> {
        let length = self.inbox.length(queue);
        let range = range.start.min(length)..range.end.min(length);
        if range.is_empty() && inserted.is_empty() {
            return Ok(Vec::new());
        }
        let is_retained = |&(found_queue, index): &(Queue, usize)| found_queue != queue || !range.contains(&index);
        if let Some(duplicate) =
            inserted.iter().find(|message| self.inbox.locate(&message.json["id"]).filter(is_retained).is_some())
        {
            return Err(Thrown::error(format!(
                "message \"{}\" is already pending",
                duplicate.json["id"].as_str().unwrap_or("undefined")
            )));
        }
        let (logged, added): (_, Vec<_>) =
            (range.clone(), inserted.iter().map(|message| message.json.clone()).collect());
        self.session.assert_can_append()?;
        let apply =
            || self.inbox.queues[queue as usize].borrow_mut().splice(range.clone(), inserted.iter().cloned()).collect();
        let removed = has_feature(Feature::ProjectedInbox).then(apply);
        self.session.append("agent/inbox/spliced", move || {
            let mut splice = json!({"target": queue.name(), "start": logged.start});
            if !logged.is_empty() {
                splice["removedCount"] = logged.len().into();
            }
            splice["inserted"] = json!(added);
            if let Some(outcome) = outcome.filter(|_| !logged.is_empty()) {
                splice["outcome"] = outcome.into();
            }
            splice
        })?;
        Ok(removed.unwrap_or_else(apply))
    }
}
