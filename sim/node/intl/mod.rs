//! `Intl`, `localeCompare` and `toLocaleString`.

use icu_collator::{
    Collator, CollatorPreferences,
    options::{AlternateHandling, CaseLevel, CollatorOptions, Strength},
    preferences::{CollationCaseFirst, CollationNumericOrdering},
};
use icu_locale_core::Locale;
use unicode_segmentation::UnicodeSegmentation;

use crate::{
    engine::{Call, JsResult, Script, Thrown, Value, create_unsupported_stub, get_world, script},
    world::PathStyle,
};

pub(super) fn build_exports() -> JsResult<Value> {
    static INTL_SCRIPT: Script = script!("intl.js");
    let native = Value::object()
        .with_method("createComparator", |call| {
            let compare = create_comparator(&call.arg(0), &call.arg(1))?;
            Ok(Value::function(move |call| Ok(compare(&call.text(0)?, &call.text(1)?))))
        })
        .with_method("parseLocale", |call| Ok(parse_locale(&call.arg(0))?.to_string()))
        .with_method("splitGraphemes", |call| Ok(Value::array(call.text(0)?.graphemes(true))))
        .with_method("createUnsupportedStub", |call| create_unsupported_stub(&call.text(0)?));
    INTL_SCRIPT.run(native)
}

/// `String.prototype.localeCompare`.
pub(super) fn locale_compare(call: &Call) -> JsResult<i32> {
    Ok(create_comparator(&call.arg(1), &call.arg(2))?(&call.this.to_text()?, &call.text(0)?))
}

/// The locale that the environment selects. Windows takes it from the user's settings, which are `en-US`.
pub(super) fn get_default_locale() -> String {
    let world = get_world();
    let env = world.env.borrow();
    let variable = ["LC_ALL", "LC_MESSAGES", "LANG"].into_iter().find_map(|name| env.get(name));
    let name =
        variable.filter(|_| world.paths.style == PathStyle::Posix).and_then(|name| name.split(['.', '@']).next());
    let tag = name.filter(|name| !["C", "POSIX"].contains(name)).map(|name| name.replace('_', "-"));
    tag.filter(|tag| tag.parse::<Locale>().is_ok()).unwrap_or_else(|| "en-US".into())
}

pub(super) fn parse_locale(locales: &Value) -> JsResult<Locale> {
    let first = if locales.is_array() { locales.get("0")? } else { locales.clone() };
    let tag = first.into_option().map(|tag| tag.to_text()).transpose()?.filter(|tag| tag != "default");
    let tag = tag.unwrap_or_else(get_default_locale);
    tag.parse().or_else(|_| {
        Err(Thrown(Value::global("RangeError")?.construct(&[format!("Invalid language tag: {tag}").into()])?))
    })
}

fn create_comparator(locales: &Value, js_options: &Value) -> JsResult<impl Fn(&str, &str) -> i32 + use<>> {
    let (mut preferences, mut options) =
        (CollatorPreferences::from(parse_locale(locales)?), CollatorOptions::default());
    preferences.numeric_ordering = js_options.get("numeric")?.is_truthy().then_some(CollationNumericOrdering::True);
    preferences.case_first = match js_options.get("caseFirst")?.as_string().as_deref() {
        Some("upper") => Some(CollationCaseFirst::Upper),
        Some("lower") => Some(CollationCaseFirst::Lower),
        _ => preferences.case_first,
    };
    options.alternate_handling = js_options.get("ignorePunctuation")?.is_truthy().then_some(AlternateHandling::Shifted);
    (options.strength, options.case_level) = match js_options.get("sensitivity")?.as_string().as_deref() {
        Some("base") => (Some(Strength::Primary), None),
        Some("accent") => (Some(Strength::Secondary), None),
        Some("case") => (Some(Strength::Primary), Some(CaseLevel::On)),
        None | Some("variant") => (None, None),
        Some(other) => {
            let message = format!("Value {other} out of range for Intl.Collator options property sensitivity");
            return Err(Thrown(Value::global("RangeError")?.construct(&[message.into()])?));
        }
    };
    let collator = Collator::try_new(preferences, options).map_err(|error| Thrown::error(error.to_string()))?;
    Ok(move |a: &str, b: &str| collator.compare(a, b) as i32)
}
