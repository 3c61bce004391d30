//! The definitions of sections and contexts, and the parts that an assembly makes of them.

use std::{cell::Cell, cmp::Ordering, rc::Rc};

use super::AssemblyContext;
use crate::{
    engine::{JsResult, Thrown, Value, with_attribution},
    hosts::Feature,
    model::kernel::{has_feature, set_last_plugin},
    trace::{Attribution, Text},
};

pub(super) enum Source {
    Host {
        /// Every member but the text.
        part: PromptPart,
        get_text: Rc<dyn Fn(&AssemblyContext) -> Text>,
        is_required: bool,
    },
    /// The plugin's own object, which is read at each assembly.
    Plugin(Value, Attribution),
}

/// A registered section or context.
pub(super) struct Definition {
    pub(super) name: Text,
    pub(super) source: Source,
    /// The number of sections that were disposed before this one. `None` while it is registered.
    pub(super) disposal_index: Cell<Option<u32>>,
}

/// An evaluated section or context. A member that is `None` is absent from its JS object.
#[derive(Clone, Default)]
pub(super) struct PromptPart {
    pub(super) name: Text,
    pub(super) text: Text,
    pub(super) order: Option<f64>,
    pub(super) interpolate: Option<bool>,
    /// The notice that precedes the text when it replaces an earlier one.
    pub(super) replacement: Option<Text>,
    pub(super) retire: Option<bool>,
    pub(super) complete: Option<bool>,
}

impl Definition {
    pub(super) fn new(name: Text, source: Source) -> Rc<Self> {
        Rc::new(Self { name, source, disposal_index: Cell::new(None) })
    }

    /// Returns its part without the text.
    pub(super) fn read_members(&self) -> JsResult<PromptPart> {
        match &self.source {
            Source::Host { part, .. } => Ok(part.clone()),
            Source::Plugin(definition, _) => PromptPart::read_members(self.name.clone(), definition),
        }
    }

    pub(super) fn is_required(&self) -> bool {
        match &self.source {
            Source::Host { is_required, .. } => *is_required,
            Source::Plugin(definition, _) => {
                has_feature(Feature::OptionalInterpolation)
                    && definition.get("required").is_ok_and(|flag| flag.as_bool() == Some(true))
            }
        }
    }

    pub(super) fn evaluate(&self, assembly_context: &AssemblyContext) -> JsResult<PromptPart> {
        let text = match &self.source {
            Source::Host { get_text, .. } => get_text(assembly_context),
            Source::Plugin(definition, attribution) => {
                set_last_plugin(attribution);
                let mut text = definition.get("text")?;
                if text.is_function() {
                    text =
                        with_attribution(attribution, || text.call(definition, &[assembly_context.get_js_object()]))?;
                }
                parse_text(&text)?
            }
        };
        Ok(PromptPart { text, ..self.read_members()? })
    }

    /// Returns the part that tells the model that this section no longer applies.
    pub(super) fn build_section_removal_notice(&self) -> JsResult<PromptPart> {
        let notice = match &self.source {
            Source::Plugin(definition, _) => definition.get("retirement")?.as_string(),
            Source::Host { .. } => None,
        };
        Ok(PromptPart {
            name: self.name.clone(),
            text: notice.unwrap_or_else(|| format_retirement_notice(&self.name)).into(),
            order: self.read_members()?.order,
            interpolate: Some(false),
            retire: Some(true),
            ..PromptPart::default()
        })
    }
}

pub(super) fn format_retirement_notice(name: &str) -> String {
    format!("The earlier instructions from {name} no longer apply.")
}

fn parse_text(text: &Value) -> JsResult<Text> {
    let Some(text) = text.as_string() else {
        text.read("indexOf")?;
        return Err(Thrown::type_error("text.indexOf is not a function"));
    };
    Ok(text.into())
}

impl PromptPart {
    fn read_members(name: Text, object: &Value) -> JsResult<Self> {
        Ok(Self {
            name,
            text: Text::default(),
            order: object.get("order")?.as_f64(),
            interpolate: object.get("interpolate")?.as_bool().filter(|_| has_feature(Feature::OptionalInterpolation)),
            replacement: object.get("replacement")?.as_string().map(Into::into),
            retire: object.get("retire")?.as_bool(),
            complete: object.get("complete")?.as_bool(),
        })
    }

    pub(super) fn parse_list(list: &Value) -> JsResult<Vec<Self>> {
        list.read("map")?;
        let parse = |item: &Value| {
            let part = Self::read_members(item.read("name")?.to_text()?.into(), item)?;
            Ok(Self { text: parse_text(&item.get("text")?)?, ..part })
        };
        list.items()?.iter().map(parse).collect()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.complete == Some(true)
    }

    pub(super) fn compare_orders(&self, other: &Self) -> Ordering {
        self.order.unwrap_or_default().total_cmp(&other.order.unwrap_or_default())
    }

    /// The order of sections. Hosts with named orders break a tie by name, and others by registration.
    pub(super) fn compare_sections(&self, other: &Self) -> Ordering {
        let compare_names =
            || if has_feature(Feature::NamedPromptOrders) { self.name.cmp(&other.name) } else { Ordering::Equal };
        self.compare_orders(other).then_with(compare_names)
    }

    /// The JS object of a context, and of a section on a host without `SectionUpdates`.
    pub(super) fn to_js(&self) -> Value {
        Value::object()
            .with("name", &self.name)
            .with("text", &self.text)
            .with_optional_property("interpolate", self.interpolate)
    }

    pub(super) fn to_js_section(&self) -> Value {
        if !has_feature(Feature::SectionUpdates) {
            return self.to_js();
        }
        Value::object()
            .with("name", &self.name)
            .with_optional_property("order", self.order)
            .with("text", &self.text)
            .with_optional_property("interpolate", self.interpolate)
            .with_optional_property("replacement", self.replacement.as_ref())
            .with_optional_property("retire", self.retire)
            .with_optional_property("complete", self.complete)
    }
}
