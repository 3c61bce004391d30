//! The simulator's own JS files.

use std::sync::OnceLock;

use super::{
    JsResult, Value,
    bytecode::{Bytecode, SourceKind},
    require,
};

/// A file with no imports whose last statement is `export default (native, require) => exports`.
/// It is compiled when a run first needs it, and the bytecode serves the rest of the process.
pub struct Script {
    name: &'static str,
    source: &'static str,
    bytecode: OnceLock<Bytecode>,
}

/// The [`Script`] in a file next to the calling one.
#[macro_export]
#[doc(hidden)]
macro_rules! script {
    ($file:literal) => {
        $crate::engine::Script::new($file, include_str!($file))
    };
}

impl Script {
    pub const fn new(name: &'static str, source: &'static str) -> Self {
        Self { name, source, bytecode: OnceLock::new() }
    }

    /// Evaluates the file, and calls its default export.
    pub fn run(&self, native: Value) -> JsResult<Value> {
        let factory = self.bytecode.get_or_init(|| self.compile()).evaluate()?;
        factory.run(&[native, Value::function(|call| require(&call.text(0)?))])
    }

    /// A function body costs less than a module, which would have to be linked and awaited.
    fn compile(&self) -> Bytecode {
        let (top, export) = self.source.rsplit_once("export default ").expect("a script has a default export");
        let source = format!("(() => {{ 'use strict'; {top}return {export}\n}})()");
        Bytecode::compile(&format!("sim:{}", self.name), &source, SourceKind::Script)
            .unwrap_or_else(|error| panic!("{}:{}: {}", self.name, error.line, error.message))
    }
}
