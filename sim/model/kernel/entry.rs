//! `fiber.entry`: the loader's record of the row that a plugin was mounted from.

use std::cell::OnceCell;

use super::{Fiber, apply::validate_config, with_unsupported_members};
use crate::engine::{JsResult, Value, report_unsupported, spawn_promise};

/// A row of the loader, apart from its config.
pub struct RowOptions {
    id: String,
    /// The module specifier.
    name: String,
    pub(super) inject: Vec<String>,
    entry: OnceCell<Value>,
}

impl RowOptions {
    pub fn new(id: &str, name: &str, inject: &[String]) -> Self {
        Self { id: id.into(), name: name.into(), inject: inject.into(), entry: OnceCell::new() }
    }
}

impl Fiber {
    /// The entry of the row that this fiber is, or descends from.
    pub fn find_entry(self) -> Option<Value> {
        self.ancestors().find_map(|fiber| {
            let node = fiber.node();
            node.get_row().map(|row| row.entry.get_or_init(|| fiber.build_entry(row)).clone())
        })
    }

    /// Implements `fiber.entry`.
    pub fn get_entry(self) -> JsResult<Option<Value>> {
        match self.find_entry() {
            None if self != Self::ROOT => Err(report_unsupported("`entry` of one of DSH's own fibers")),
            entry => Ok(entry),
        }
    }

    /// Returns a promise of the end of the restart.
    fn restart_with(self, config: Value) -> JsResult<Value> {
        self.update(config)?;
        spawn_promise(async move {
            self.wait_until_settled().await;
            Ok(())
        })
    }

    fn build_entry(self, row: &RowOptions) -> Value {
        let node = self.node();
        let inject = (!row.inject.is_empty()).then(|| Value::array(row.inject.iter().map(String::as_str)));
        let options = Value::object()
            .with("id", row.id.as_str())
            .with("name", row.name.as_str())
            .with_optional_property("inject", inject)
            .with_optional_property("config", node.raw_config.borrow().clone().and_then(Value::into_option));
        let schema = Value::from(node.plugin.as_ref().map(|plugin| plugin.schema.clone()));
        let set_config = Value::function(move |call| {
            self.node().raw_config.replace(Some(call.arg(0)));
            call.this.get("options")?.set("config", call.arg(0))
        });
        let entry = Value::object()
            .with("options", options)
            .with("disabled", false)
            .with_non_enumerable_getter("fiber", &Value::function(move |_| Ok(self.handle())))
            .with_non_enumerable("_schema", &schema)
            .with_non_enumerable("_validateConfig", Value::function(move |call| validate_config(&schema, call.arg(0))))
            .with_non_enumerable("_isInProfile", node.parent == Some(Self::ROWS))
            .with_non_enumerable("_restart", Value::function(move |call| self.restart_with(call.arg(0))))
            .with_non_enumerable("_setConfig", set_config);
        // The IDs of the entries above a row are the prefix of its own.
        let entry = if node.parent == Some(Self::ROWS) {
            entry.with("id", format!("include:{}", row.id))
        } else {
            with_unsupported_members(entry, "the entry of a preset's row", &["id"])
        };
        let unsupported_members = &[
            "context",
            "ctx",
            "loader",
            "moduleNamespace",
            "parent",
            "subgroup",
            "subtree",
            "evaluate()",
            "init()",
            "refresh()",
            "update()",
        ];
        with_unsupported_members(entry, "fiber.entry", unsupported_members)
    }
}
