//! A request's header, and the entries that log its changes.

use std::{rc::Rc, sync::Arc};

use serde_json::json;

use super::{Agent, turn::Step};
use crate::{
    engine::{JsResult, Json},
    hosts::Feature,
    model::{
        kernel::has_feature,
        session::{Surface, message::MessageId},
    },
    trace::{Text, ToolSchema},
};

#[derive(Clone, PartialEq)]
pub(super) struct Header {
    /// `{provider, model, …}`
    pub(super) config: Rc<Json>,
    /// `None` if the prompt is empty, or the host sends it as a message.
    pub(super) system: Option<Text>,
    pub(super) tools: Arc<[ToolSchema]>,
}

/// The tools at the start of the current request series, and those that each later message added.
#[derive(Clone, Default)]
pub(super) struct ToolHistory {
    initial_tools: Arc<[ToolSchema]>,
    updates: Vec<(MessageId, Vec<ToolSchema>)>,
}

pub(super) fn get_provider_and_model(config: &Json) -> [&str; 2] {
    ["provider", "model"].map(|key| config[key].as_str().unwrap_or_default())
}

pub(super) fn parse_schemas(tools: &[ToolSchema]) -> Json {
    tools.iter().map(|tool| serde_json::from_str::<Json>(&tool.json).unwrap_or_default()).collect()
}

/// Returns the items of `tools` whose names are not in `others`.
fn subtract_tools(tools: &[ToolSchema], others: &[ToolSchema]) -> Vec<ToolSchema> {
    let names: rustc_hash::FxHashSet<_> = others.iter().map(|tool| &tool.name).collect();
    tools.iter().filter(|tool| !names.contains(&tool.name)).cloned().collect()
}

impl Header {
    fn to_json(&self) -> Json {
        let mut header = json!({"config": self.config});
        if let Some(system) = &self.system {
            header["system"] = json!(system);
        }
        if !self.tools.is_empty() {
            header["tools"] = parse_schemas(&self.tools);
        }
        header
    }
}

impl ToolHistory {
    pub(super) fn to_json(&self) -> Json {
        let updates =
            self.updates.iter().map(|(id, tools)| json!({"messageId": id.text(), "additions": parse_schemas(tools)}));
        json!({"tools": parse_schemas(&self.initial_tools), "updates": updates.collect::<Json>()})
    }

    /// Whether one of `tools` was declared earlier with another schema.
    fn has_redeclared_tool(&self, tools: &[ToolSchema]) -> bool {
        let declared = self.initial_tools.iter().chain(self.updates.iter().flat_map(|(_, additions)| additions));
        let declared: rustc_hash::FxHashMap<_, _> = declared.map(|tool| (&tool.name, tool)).collect();
        tools.iter().any(|tool| declared.get(&tool.name).is_some_and(|earlier| *earlier != tool))
    }
}

impl Agent {
    /// Logs `header` if it changed or `starts_series`. Returns the previous header if equal, to share its allocations.
    pub(super) fn log_header(&self, step: &Step, header: Header, starts_series: bool) -> JsResult<Header> {
        let (session, last) = (&self.session, self.requests.header.borrow().clone());
        let is_resumed = self.requests.is_resumed.take();
        let reason = match &last {
            None => "initial",
            Some(_) if is_resumed => "resume",
            Some(last) if *last != header => "change",
            Some(_) if starts_series => "series",
            Some(last) => return Ok(last.clone()),
        };
        self.requests.header.replace(Some(header.clone()));
        self.clear_used_model_selection();
        let logged_header = header.clone();
        let header_seq = session.append("request/header", move || {
            let mut data = json!({"header": logged_header.to_json(), "reason": reason});
            if starts_series && reason != "series" {
                data["startsSeries"] = true.into();
            }
            data
        })?;
        if has_feature(Feature::ToolChangeMessages) {
            let history = &self.requests.tool_history;
            if last.is_none() || starts_series || history.borrow().has_redeclared_tool(&header.tools) {
                history.replace(Rc::new(ToolHistory { initial_tools: header.tools.clone(), updates: Vec::new() }));
            }
            last.iter().try_for_each(|last| self.log_tool_changes(step, &last.tools, &header.tools, header_seq))?;
        }
        if last.is_none_or(|last| get_provider_and_model(&last.config) != get_provider_and_model(&header.config)) {
            let config = header.config.clone();
            session
                .append("request/context", move || json!({"provider": config["provider"], "model": config["model"]}))?;
        }
        Ok(header)
    }

    fn log_tool_changes(&self, step: &Step, old: &[ToolSchema], new: &[ToolSchema], header_seq: u32) -> JsResult<()> {
        let (additions, removals) = (subtract_tools(new, old), subtract_tools(old, new));
        if additions.is_empty() && removals.is_empty() {
            return Ok(());
        }
        let id = MessageId::next();
        Rc::make_mut(&mut self.requests.tool_history.borrow_mut()).updates.push((id, additions.clone()));
        let build_data = step.build_log_data(move || {
            let content: Json = [("tool-addition", &additions), ("tool-removal", &removals)]
                .into_iter()
                .flat_map(|(kind, tools)| tools.iter().map(move |tool| json!({"type": kind, "toolName": tool.name})))
                .collect();
            let message =
                json!({"source": {"kind": "tool-registry"}, "content": content, "role": "developer", "id": id.text()});
            let mut data = json!({"message": message});
            if !additions.is_empty() {
                data["headerSeq"] = header_seq.into();
            }
            data
        });
        self.session.append_as("developer/message", Surface::Appended(0..0), build_data).map(drop)
    }
}
