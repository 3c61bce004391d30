//! SQL functions: those that plugins define, seeded randomness, and the math functions of Node's build of SQLite.

use std::{cell::RefCell, f64::consts::PI};

use rusqlite::{
    Connection, Error, Result,
    functions::{Aggregate, Context, FunctionFlags},
    types::{Value as SqlValue, ValueRef},
};

use super::{to_js_value, to_sql_value};
use crate::engine::{Thrown, Value, get_engine, get_world};

type MathFunction = fn(f64, f64) -> f64;
type RoundingFunction = fn(f64) -> f64;

/// The name, the argument count and the body.
const MATH_FUNCTIONS: &[(&str, i32, MathFunction)] = &[
    ("acos", 1, |x, _| x.acos()),
    ("acosh", 1, |x, _| x.acosh()),
    ("asin", 1, |x, _| x.asin()),
    ("asinh", 1, |x, _| x.asinh()),
    ("atan", 1, |x, _| x.atan()),
    ("atan2", 2, f64::atan2),
    ("atanh", 1, |x, _| x.atanh()),
    ("cos", 1, |x, _| x.cos()),
    ("cosh", 1, |x, _| x.cosh()),
    ("degrees", 1, |x, _| x.to_degrees()),
    ("exp", 1, |x, _| x.exp()),
    ("ln", 1, |x, _| to_nan_unless_positive(x).ln()),
    ("log", 1, |x, _| to_nan_unless_positive(x).log10()),
    ("log", 2, |base, x| to_nan_unless_positive(x).ln() / to_nan_unless_positive(base.ln())),
    ("log10", 1, |x, _| to_nan_unless_positive(x).log10()),
    ("log2", 1, |x, _| to_nan_unless_positive(x).log2()),
    ("mod", 2, |x, y| x % y),
    ("pi", 0, |_, _| PI),
    ("pow", 2, f64::powf),
    ("power", 2, f64::powf),
    ("radians", 1, |x, _| x.to_radians()),
    ("sin", 1, |x, _| x.sin()),
    ("sinh", 1, |x, _| x.sinh()),
    ("sqrt", 1, |x, _| x.sqrt()),
    ("tan", 1, |x, _| x.tan()),
    ("tanh", 1, |x, _| x.tanh()),
];
/// These return an integer argument unchanged.
const ROUNDING_FUNCTIONS: [(&str, RoundingFunction); 4] =
    [("ceil", f64::ceil), ("ceiling", f64::ceil), ("floor", f64::floor), ("trunc", f64::trunc)];

/// The callbacks of plugins. SQLite's closures must be `Send`, so they hold an index.
#[derive(Default)]
struct SqlFunctionCallbacks {
    functions: RefCell<Vec<Value>>,
    exception: RefCell<Option<Thrown>>,
}

/// SQLite converts NaN to NULL.
fn to_nan_unless_positive(number: f64) -> f64 {
    if number > 0.0 { number } else { f64::NAN }
}

fn get_numeric_argument(context: &Context, index: usize) -> Option<f64> {
    match (index < context.len()).then(|| context.get_raw(index)) {
        None => Some(0.0),
        Some(ValueRef::Integer(integer)) => Some(integer as f64),
        Some(ValueRef::Real(real)) => Some(real),
        Some(other) => other.as_str().ok()?.trim().parse().ok(),
    }
}

pub(super) fn define_built_in_functions(connection: &Connection) -> Result<()> {
    let nondeterministic_flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_INNOCUOUS;
    let deterministic_flags = nondeterministic_flags | FunctionFlags::SQLITE_DETERMINISTIC;
    for &(name, argument_count, body) in MATH_FUNCTIONS {
        connection.create_scalar_function(name, argument_count, deterministic_flags, move |context| {
            Ok(get_numeric_argument(context, 0).zip(get_numeric_argument(context, 1)).map(|(x, y)| body(x, y)))
        })?;
    }
    for (name, round) in ROUNDING_FUNCTIONS {
        connection.create_scalar_function(name, 1, deterministic_flags, move |context| match context.get_raw(0) {
            ValueRef::Integer(integer) => Ok(SqlValue::Integer(integer)),
            _ => Ok(get_numeric_argument(context, 0).map(round).into()),
        })?;
    }
    connection.create_scalar_function("random", 0, nondeterministic_flags, |_| {
        let mut bytes = [0; 8];
        get_world().random.fill(&mut bytes);
        Ok(i64::from_le_bytes(bytes))
    })?;
    connection.create_scalar_function("randomblob", 1, nondeterministic_flags, |context| {
        let mut bytes = vec![0; get_numeric_argument(context, 0).unwrap_or_default().clamp(1.0, 1e9) as usize];
        get_world().random.fill(&mut bytes);
        Ok(bytes)
    })
}

/// Takes the exception of the callback that made the last statement fail.
pub(super) fn take_exception() -> Option<Thrown> {
    get_engine().state::<SqlFunctionCallbacks>().exception.take()
}

/// A plugin's function. It receives an array with the arguments of each row.
#[derive(Clone, Copy)]
pub(super) struct Callback(usize);

impl Callback {
    pub(super) fn register(function: Value) -> Self {
        let callbacks = get_engine().state::<SqlFunctionCallbacks>();
        callbacks.functions.borrow_mut().push(function);
        Self(callbacks.functions.borrow().len() - 1)
    }

    pub(super) fn call_scalar(self, context: &Context) -> Result<SqlValue> {
        self.call(vec![read_arguments(context)?])
    }

    fn call(self, rows: Vec<Vec<SqlValue>>) -> Result<SqlValue> {
        let callbacks = get_engine().state::<SqlFunctionCallbacks>();
        let function = callbacks.functions.borrow()[self.0].clone();
        let rows = Value::array(rows.iter().map(|row| Value::array(row.iter().map(to_js_value))));
        function.run(&[rows]).and_then(|result| to_sql_value(&result)).map_err(|thrown| {
            callbacks.exception.replace(Some(thrown));
            Error::UserFunctionError("the function threw an exception".into())
        })
    }
}

fn read_arguments(context: &Context) -> Result<Vec<SqlValue>> {
    (0..context.len()).map(|index| context.get(index)).collect()
}

impl Aggregate<Vec<Vec<SqlValue>>, SqlValue> for Callback {
    fn init(&self, _context: &mut Context<'_>) -> Result<Vec<Vec<SqlValue>>> {
        Ok(Vec::new())
    }

    fn step(&self, context: &mut Context<'_>, rows: &mut Vec<Vec<SqlValue>>) -> Result<()> {
        rows.push(read_arguments(context)?);
        Ok(())
    }

    fn finalize(&self, _context: &mut Context<'_>, rows: Option<Vec<Vec<SqlValue>>>) -> Result<SqlValue> {
        self.call(rows.unwrap_or_default())
    }
}
