//! `ctx.on`, and the dispatch methods that plugins call, such as `ctx.emit`.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use futures_util::future::join_all;

use super::{
    DispatchScope, Effect, Fiber, Scope,
    events::{self, Listener, call_serially, emit_to_listeners, is_bail_value, throw_aggregate},
    get_host_version, has_feature, record_note, record_removed_member_read,
    waterfall::Dispatch,
};
use crate::{
    engine::{self, Call, JsResult, Thrown, Value, get_engine, report_unsupported, spawn_promise},
    hosts::{Feature, NameList},
};

/// The symbols that name events.
#[derive(Default)]
struct EventSymbols(RefCell<Vec<Value>>);

fn get_event_name(name: &Value) -> JsResult<String> {
    if name.type_of() != "symbol" {
        return name.to_text();
    }
    let symbols = get_engine().state::<EventSymbols>();
    let mut known = symbols.0.borrow_mut();
    let index = known.iter().position(|symbol| symbol.is(name)).unwrap_or_else(|| {
        known.push(name.clone());
        known.len() - 1
    });
    Ok(format!("symbol {index}"))
}

pub(super) fn on(fiber: Fiber, name: &Value, callback: Value, options: &Value) -> JsResult<Effect> {
    let event = get_event_name(name)?;
    if !callback.is_object() {
        return Err(Thrown::type_error("Cannot create proxy with a non-object as target or handler"));
    }
    if (event.starts_with("internal/") && event != "internal/service")
        || (event == "session/before-append" && get_host_version().get_catalog().has(NameList::Events, &event))
    {
        return Err(report_unsupported(format!("the event `{event}`")));
    }
    match event.as_str() {
        "dispose" | "ready" => {
            record_note(engine::get_attribution(), format!("it listens for \"{event}\", which DSH never emits"))
        }
        _ if get_host_version().get_catalog().find_removal(NameList::Events, &event).is_some() => {
            record_removed_member_read(&format!("the event {event}"))
        }
        _ => {}
    }
    let is_prepend_shorthand = !options.is_object() && has_feature(Feature::BooleanPrepend);
    let prepend = if is_prepend_shorthand { options.clone() } else { options.get("prepend")? };
    if !is_prepend_shorthand && options.as_bool() == Some(true) {
        let text =
            format!("this host ignores the `true` in `ctx.on(\"{event}\", listener, true)`: use `{{prepend: true}}`");
        record_note(engine::get_attribution(), text);
    }
    events::listen(fiber, event, callback, prepend.is_truthy(), options.get("global")?.is_truthy())
}

pub(super) fn once(fiber: Fiber, call: &Call) -> JsResult<Effect> {
    let (listener_effect, callback) = (Rc::new(Cell::new(None::<Effect>)), call.arg(1));
    let shared = listener_effect.clone();
    let listener = Value::function(move |call| {
        shared.get().map(Effect::dispose).transpose()?;
        callback.call(&call.this, call.args)
    });
    on(fiber, &call.arg(0), listener, &call.arg(2)).inspect(|effect| listener_effect.set(Some(*effect)))
}

/// The parsed arguments of a dispatch method: an optional `this` that filters listeners, an event name and the rest.
pub(super) struct PluginDispatch {
    event: String,
    listeners: Vec<Rc<Listener>>,
    this: Value,
    args: Vec<Value>,
}

impl PluginDispatch {
    pub(super) fn from_args(args: &[Value]) -> JsResult<Self> {
        let (this, args) = match args {
            [this, rest @ ..] if matches!(this.type_of(), "object" | "function") => (this.clone(), rest),
            _ => (Value::null(), args),
        };
        let event = get_event_name(&args.first().into())?;
        let dispatch_scope =
            if this.has("_carries")? { Scope::from_js(&this.get("_carries")?).into() } else { DispatchScope::All };
        let filter = this.get_by_key(&Value::registered_symbol(c"cordis.filter"))?;
        let mut listeners = Vec::new();
        for listener in events::get_listeners(&event, dispatch_scope) {
            if listener.is_global
                || !filter.is_function()
                || filter.call(&this, &[listener.owner.context()])?.is_truthy()
            {
                listeners.push(listener);
            }
        }
        Ok(Self { event, listeners, this, args: args.get(1..).unwrap_or_default().to_vec() })
    }

    fn call_listeners(&self) -> impl Iterator<Item = JsResult<Value>> {
        self.listeners.iter().map(|listener| listener.call(&self.this, &self.args))
    }

    pub(super) fn emit(self) -> JsResult<()> {
        emit_to_listeners(&self.event, &self.listeners, &self.this, &self.args)
    }

    pub(super) fn bail(self) -> JsResult<Option<Value>> {
        self.call_listeners().find(|returned| returned.as_ref().map_or(true, is_bail_value)).transpose()
    }

    pub(super) fn serial(self) -> JsResult<Value> {
        spawn_promise(async move { call_serially(&self.event, &self.listeners, &self.this, &self.args).await })
    }

    pub(super) fn parallel(self) -> JsResult<Value> {
        let started: Vec<_> = self.call_listeners().map(|returned| async { returned?.settled().await }).collect();
        spawn_promise(async move {
            throw_aggregate(&self.event, join_all(started).await.into_iter().filter_map(Result::err).collect())
        })
    }

    pub(super) fn waterfall(mut self) -> JsResult<Value> {
        let inner = Value::from(self.args.pop());
        let args = if has_feature(Feature::SingleNext) { Vec::new() } else { self.args.clone() };
        let inner: Rc<dyn Fn() -> JsResult<Value>> = Rc::new(move || inner.run(&args));
        Dispatch::new(&self.event, self.listeners, self.this, self.args).next(usize::MAX, &inner)
    }

    /// Implements `ctx.events.dispatch`: removes `this` and the event name from `list`, and returns the listeners.
    pub(super) fn take_callbacks(mode: &Value, list: &Value) -> JsResult<Value> {
        let (items, is_waterfall) = (list.items()?, mode.is_text("waterfall"));
        let Self { listeners, this, args, .. } = Self::from_args(&items)?;
        list.invoke("splice", &[0.into(), (items.len() - args.len()).into()])?;
        Ok(Value::array(listeners.into_iter().map(|listener| {
            let this = this.clone();
            Value::function(move |call| match call.args.last() {
                Some(next) if is_waterfall && listener.is_skipped.get() => next.run(&[]),
                _ => listener.call(&this, call.args),
            })
        })))
    }
}
