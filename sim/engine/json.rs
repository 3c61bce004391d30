//! JSON data between Rust and JS, without going through text.

use rquickjs::qjs;
use serde_json::{Map, Number};

use super::{JsResult, Thrown, Value, realm::context};

pub type Json = serde_json::Value;

/// Bounds the recursion, which also ends cycles. Real data is less deeply nested.
const MAX_DEPTH: usize = 512;
const BYTES_PER_WORK_UNIT: usize = 64;
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// `json[key]`, for an object of a known, small shape, where comparing keys costs less than hashing one.
pub fn get_member<'a>(json: &'a Json, key: &str) -> &'a Json {
    let found = json.as_object().and_then(|members| members.iter().find(|(name, _)| *name == key));
    found.map_or(&Json::Null, |(_, member)| member)
}

impl Value {
    pub fn from_json(json: &Json) -> Self {
        Self::convert_from_json(json, |value| value)
    }

    pub fn from_json_frozen(json: &Json) -> Self {
        Self::convert_from_json(json, Value::frozen)
    }

    fn convert_from_json(json: &Json, finish: fn(Value) -> Value) -> Self {
        match json {
            Json::Null => Self::null(),
            Json::Bool(value) => (*value).into(),
            Json::Number(number) => number.as_f64().into(),
            Json::String(text) => text.into(),
            Json::Array(items) => finish(Self::array(items.iter().map(|item| Self::convert_from_json(item, finish)))),
            Json::Object(map) => {
                finish(map.iter().fold(Self::object(), |object, (key, item)| {
                    object.with(key, Self::convert_from_json(item, finish))
                }))
            }
        }
    }

    /// The value as JSON, or `None` if that would lose something: `undefined`, a non-finite number, `-0`, a hole,
    /// a cycle or a class instance.
    pub fn to_lossless_json(&self) -> JsResult<Option<Json>> {
        self.convert_to_json(0)
    }

    fn convert_to_json(&self, depth: usize) -> JsResult<Option<Json>> {
        // Shared parts are copied each time they occur, so a small value can make an enormous copy.
        let text = self.as_string();
        if !super::get_engine().count_native_work(1 + text.as_ref().map_or(0, String::len) / BYTES_PER_WORK_UNIT) {
            return Err(Thrown::stopped());
        }
        if let Some(text) = text {
            return Ok(Some(Json::String(text)));
        }
        if let Some(number) = self.as_f64() {
            return Ok(to_json_number(number).map(Json::Number));
        }
        if !self.is_object() {
            return Ok(self.as_bool().map(Json::Bool).or(self.is_null().then_some(Json::Null)));
        }
        if depth == MAX_DEPTH {
            return Ok(None);
        }
        if self.is_array() {
            let items = self.items()?.into_iter().map(|item| item.convert_to_json(depth + 1));
            return Ok(items.collect::<JsResult<Option<Vec<_>>>>()?.map(Json::Array));
        }
        if !self.is_plain_object() {
            return Ok(None);
        }
        let entries =
            self.entries()?.into_iter().map(|(key, item)| Ok(item.convert_to_json(depth + 1)?.map(|json| (key, json))));
        Ok(entries.collect::<JsResult<Option<Map<_, _>>>>()?.map(Json::Object))
    }

    /// Whether [`Self::to_json`] would surely give this, without the cost of the copy.
    pub fn is_json(&self, json: &Json) -> JsResult<bool> {
        Ok(match json {
            Json::Null => self.is_null(),
            Json::Bool(flag) => self.as_bool() == Some(*flag),
            Json::Number(number) => self.as_f64() == number.as_f64(),
            Json::String(text) => self.is_text(text),
            Json::Array(items) => {
                self.is_array() && {
                    let actual = self.items()?;
                    let compare_item =
                        |is_equal: bool, (actual, item): (&Self, _)| JsResult::Ok(is_equal && actual.is_json(item)?);
                    actual.iter().zip(items).try_fold(actual.len() == items.len(), compare_item)?
                }
            }
            Json::Object(members) => self.is_plain_object() && self.has_entries(members, Self::is_json)?,
        })
    }

    /// An object literal, or one with no prototype.
    pub fn is_plain_object(&self) -> bool {
        let is_plain = |prototype: Value| {
            prototype.is_null() || prototype.is(&super::get_engine().realm.intrinsics().object_prototype)
        };
        self.is_object() && self.prototype().is_ok_and(is_plain)
    }

    /// Like `JSON.parse`.
    pub fn parse_json(text: &str) -> JsResult<Self> {
        let nul_terminated = [text.as_bytes(), &[0]].concat();
        // SAFETY: the text ends in the NUL that is asked for.
        Self::from_raw_result(unsafe {
            qjs::JS_ParseJSON(context(), nul_terminated.as_ptr().cast(), text.len() as _, c"<input>".as_ptr())
        })
    }

    /// Like `JSON.stringify`.
    pub fn stringify(&self) -> JsResult<Option<String>> {
        let undefined = qjs::JS_UNDEFINED;
        // SAFETY: the value is alive.
        Ok(Self::from_raw_result(unsafe { qjs::JS_JSONStringify(context(), self.0, undefined, undefined) })?
            .as_string())
    }

    /// What survives `JSON.stringify`; `undefined` becomes `null`.
    pub fn to_json(&self) -> JsResult<Json> {
        if let Some(json) = self.to_lossless_json()? {
            return Ok(json);
        }
        let Some(text) = self.stringify()? else { return Ok(Json::Null) };
        Ok(Self::parse_json(&text)?.to_lossless_json()?.unwrap_or_default())
    }
}

/// Whole numbers stay integers, so that they print as JS prints them.
fn to_json_number(number: f64) -> Option<Number> {
    match number {
        0.0 if number.is_sign_negative() => None,
        _ if number.fract() == 0.0 && number.abs() <= MAX_SAFE_INTEGER => Some((number as i64).into()),
        _ => Number::from_f64(number),
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use rstest::rstest;
    use serde_json::json;

    use crate::{engine::Value, loader::run_without_model};

    #[rstest]
    #[case("({a: [1, '中', null], b: {c: true}})", true)]
    #[case("({a: [1, '中', null], skipped: undefined, b: {c: true}})", true)]
    #[case("({a: [1, '中', null], b: {c: false}})", false)]
    #[case("({a: [1, '文', null], b: {c: true}})", false)]
    #[case("({a: ['1', '中', null], b: {c: true}})", false)]
    #[case("({a: [1, '中'], b: {c: true}})", false)]
    #[case("({a: [1, '中', null, 2], b: {c: true}})", false)]
    #[case("({a: [1, '中', null], b: {d: true}})", false)]
    #[case("({a: [1, '中', null], b: {c: true, d: 1}})", false)]
    #[case("({a: [1, '中', null]})", false)]
    fn is_json_detects_any_difference(#[case] script: &str, #[case] is_same: bool) {
        let (json, mut output) = (json!({"a": [1, "中", null], "b": {"c": true}}), None);
        run_without_model(Rc::default(), async { output = Value::evaluate(script).unwrap().is_json(&json).ok() });
        assert_eq!(output, Some(is_same));
    }
}
