//! The model that an agent's next step uses, on a host with `FixedModel`.

use std::rc::Rc;

use serde_json::json;

use super::{Agent, header::get_provider_and_model};
use crate::engine::{JsResult, Json, Thrown};

pub(super) const SELECTION_KEYS: [&str; 3] = ["provider", "model", "reasoningEffort"];

fn extract_model_selection(config: &Json) -> Json {
    SELECTION_KEYS.into_iter().filter(|key| !config[key].is_null()).map(|key| (key, config[key].clone())).collect()
}

impl Agent {
    fn get_last_used_selection(&self) -> Option<Json> {
        self.requests.header.borrow().as_ref().map(|header| extract_model_selection(&header.config))
    }

    fn get_recorded_selection(&self) -> Option<Json> {
        self.requests.pending_selection.borrow().clone().or_else(|| self.get_last_used_selection())
    }

    /// Implements `agent.model.current`.
    pub(super) fn find_model_selection(&self) -> JsResult<Option<Json>> {
        let read_options = || Ok(extract_model_selection(&self.session.agent.get("options")?.to_json()?));
        let selection: JsResult<_> = self.get_recorded_selection().map_or_else(read_options, Ok);
        Ok(Some(selection?).filter(|selection| !get_provider_and_model(selection).contains(&"")))
    }

    pub(super) fn require_model_selection(&self) -> JsResult<Rc<Json>> {
        self.find_model_selection()?.map(Rc::new).ok_or_else(|| {
            let fix = "set AgentOptions.provider and AgentOptions.model or record a model selection";
            Thrown::error(format!("agent \"{}\" has no provider/model: {fix}", self.session.id))
        })
    }

    /// Implements `agent.model.select`.
    pub(super) fn select_model(&self, selection: &Json) -> JsResult<()> {
        let selection = extract_model_selection(selection);
        if self.get_recorded_selection().as_ref() == Some(&selection) {
            return Ok(());
        }
        self.session.assert_can_append()?;
        self.requests.pending_selection.replace(Some(selection.clone()));
        self.session.append("model/selection", move || selection.clone()).map(drop)
    }

    pub(super) fn clear_used_model_selection(&self) {
        self.requests
            .pending_selection
            .borrow_mut()
            .take_if(|pending| self.get_last_used_selection().as_ref() == Some(pending));
    }

    /// Fails if an `agent/request` listener proposed a `config` with another model than the step's `selection`.
    pub(super) fn assert_selection_kept(&self, selection: &Json, config: &Json) -> JsResult<()> {
        let describe_route = |config: &Json| json!(get_provider_and_model(config).join("/"));
        let describe_effort = |config: &Json| json!(config["reasoningEffort"].as_str().unwrap_or("adapter default"));
        let (noun, [proposed, fixed]) = if get_provider_and_model(config) != get_provider_and_model(selection) {
            ("", [config, selection].map(describe_route))
        } else if config["reasoningEffort"] != selection["reasoningEffort"] {
            ("reasoning effort ", [config, selection].map(describe_effort))
        } else {
            return Ok(());
        };
        Err(Thrown::error(format!(
            "agent \"{}\": agent/request proposed {noun}{proposed} after step preparation fixed {fixed}; use agent.model.select() before step preparation",
            self.session.id
        )))
    }
}
