//! An assembly's text, with its `{{variables}}` filled in.

use std::rc::Rc;

use super::{
    Assembly,
    part::{Definition, PromptPart, Source},
    registry::{VARIABLE_PATTERN, get_registry, is_variable_name},
};
use crate::{
    engine::{JsResult, Thrown},
    model::kernel::{Scope, set_last_plugin},
    trace::Text,
};

/// Returns the name and text of each non-empty context.
pub(super) fn render_contexts(
    contexts: &[PromptPart],
    assembly: &Assembly,
    scope: Scope,
) -> JsResult<Vec<(Text, Text)>> {
    let mut rendered = Vec::new();
    for part in contexts {
        let text = assembly.render_part(part, "context", || get_registry().contexts.find_nearest(scope, &part.name))?;
        rendered.extend((!text.is_empty()).then(|| (part.name.clone(), text)));
    }
    Ok(rendered)
}

/// Joins the non-empty texts of `sections`.
pub(super) fn join_sections<'a>(sections: impl IntoIterator<Item = &'a PromptPart>) -> Text {
    let texts = sections.into_iter().map(|part| &*part.text).filter(|text| !text.is_empty());
    texts.collect::<Vec<_>>().join("\n\n").into()
}

impl Assembly {
    /// Returns the sections, with their variables replaced by values.
    pub(super) fn render_sections(&self, scope: Scope) -> JsResult<Vec<PromptPart>> {
        let render = |part: &PromptPart| {
            let find_definition = || get_registry().sections.find_nearest(scope, &part.name)?.pop();
            Ok(PromptPart { text: self.render_part(part, "section", find_definition)?, ..part.clone() })
        };
        self.sections.iter().map(render).collect()
    }

    /// An error is attributed to the plugin of `find_definition`.
    fn render_part(
        &self,
        part: &PromptPart,
        kind: &str,
        find_definition: impl FnOnce() -> Option<Rc<Definition>>,
    ) -> JsResult<Text> {
        self.interpolate(part, kind).map_err(|message| {
            if let Some(Definition { source: Source::Plugin(_, attribution), .. }) = find_definition().as_deref() {
                set_last_plugin(attribution);
            }
            Thrown::error(message)
        })
    }

    fn interpolate(&self, part: &PromptPart, kind: &str) -> Result<Text, String> {
        if part.interpolate == Some(false) || !part.text.contains("{{") {
            return Ok(part.text.clone());
        }
        let (location, mut text, mut rest) = (format!("{kind} \"{}\"", part.name), String::new(), &*part.text);
        while let Some((before, reference)) = rest.split_once("{{") {
            // Braces that never close are plain text.
            let Some((name, after)) = reference.split_once("}}") else { break };
            if name.contains(['{', '}']) {
                let start: String = rest[before.len()..].chars().take(16).collect();
                let rule = "references are complete simple {{name}} groups";
                return Err(format!("malformed prompt variable reference at \"{start}…\" in {location} ({rule})"));
            }
            text += before;
            text += self.variable(name, &location)?;
            rest = after;
        }
        Ok((text + rest).into())
    }

    fn variable(&self, name: &str, location: &str) -> Result<&str, String> {
        let reference = format!("\"{{{{{name}}}}}\"");
        if !is_variable_name(name) {
            return Err(format!(
                "malformed prompt variable reference {reference} in {location} (variable names match {VARIABLE_PATTERN})"
            ));
        }
        match self.variables.get(name) {
            Some(Some(value)) => Ok(value),
            Some(None) => Err(format!("prompt variable {reference} has no value for this assembly ({location})")),
            None => {
                let known = self.variables.keys().cloned().collect::<Vec<_>>().join(", ");
                let known = if known.is_empty() { "(none)" } else { &known };
                Err(format!("unknown prompt variable {reference} in {location}; registered variables: {known}"))
            }
        }
    }
}
