//! `node:sqlite`: the real SQLite, on the simulated files.

mod functions;
mod locks;
#[expect(unsafe_code, reason = "the FFI to SQLite")]
mod statement;
#[expect(unsafe_code, reason = "the FFI to SQLite")]
mod vfs;

use std::{
    cell::RefCell,
    rc::{Rc, Weak},
};

use rusqlite::{
    Connection, OpenFlags,
    config::DbConfig,
    ffi,
    functions::FunctionFlags,
    hooks::{AuthAction, AuthContext, Authorization},
    types::Value as SqlValue,
};

use super::build_coded_error;
use crate::engine::{
    Call, JsResult, Script, Thrown, Value, get_attribution, get_engine, get_world, report_unsupported, script,
};
use functions::Callback;
use statement::{SqlError, Statement};

const MAX_MEMORY_MIB: usize = 512;
/// SQLite's instructions that count as 10,000 loop iterations. They take about as long.
const INSTRUCTIONS_PER_INTERRUPT_CHECK: i32 = 50_000;
/// These would outlast the run.
const PROCESS_WIDE_PRAGMAS: [&str; 4] =
    ["data_store_directory", "hard_heap_limit", "soft_heap_limit", "temp_store_directory"];

/// `None` after the statement or its database is closed.
type StatementCell = RefCell<Option<Statement>>;

struct Database {
    connection: RefCell<Option<Rc<Connection>>>,
    statements: RefCell<Vec<Weak<StatementCell>>>,
}

pub(super) fn build_exports() -> JsResult<Value> {
    static SQLITE_SCRIPT: Script = script!("sqlite.js");
    SQLITE_SCRIPT.run(Value::function(open_database))
}

/// Arguments: `(path, isReadOnly, allowsDoubleQuotedStrings, isDefensive)`.
fn open_database(call: &Call) -> JsResult<Value> {
    let (path, [is_read_only, allows_quotes, is_defensive]) =
        (call.text(0)?, [1, 2, 3].map(|i| call.arg(i).is_truthy()));
    vfs::install();
    let access = match is_read_only {
        true => OpenFlags::SQLITE_OPEN_READ_ONLY,
        false => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
    };
    let open = || {
        let mut connection = Connection::open_with_flags(&path, access | OpenFlags::SQLITE_OPEN_URI)?;
        connection.execute_batch(&format!("PRAGMA hard_heap_limit = {}", MAX_MEMORY_MIB << 20))?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, allows_quotes)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DDL, allows_quotes)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, is_defensive)?;
        connection.progress_handler(INSTRUCTIONS_PER_INTERRUPT_CHECK, Some(should_interrupt))?;
        connection.authorizer(Some(authorize_sql_action))?;
        functions::define_built_in_functions(&connection).map(|()| connection)
    };
    let connection = run_sql_operation(|| open().map_err(|error| to_sql_error(&error)))?;
    let database = Database { connection: RefCell::new(Some(Rc::new(connection))), statements: RefCell::default() };
    Ok(build_database_binding(Rc::new(database)))
}

fn should_interrupt() -> bool {
    get_engine().count_loop_work(1);
    get_engine().is_halted()
}

fn authorize_sql_action(context: AuthContext<'_>) -> Authorization {
    match context.action {
        AuthAction::Pragma { pragma_name, .. } if PROCESS_WIDE_PRAGMAS.contains(&&*pragma_name.to_lowercase()) => {
            drop(report_unsupported(format!("PRAGMA {pragma_name}")));
            Authorization::Deny
        }
        _ => Authorization::Allow,
    }
}

/// Uses the message of the result code, because rusqlite adds text to SQLite's own message.
fn to_sql_error(error: &rusqlite::Error) -> SqlError {
    let code = error.sqlite_error().map_or(ffi::SQLITE_ERROR, |error| error.extended_code.into());
    SqlError(code, SqlError(code, String::new()).describe_sqlite_error_code().unwrap_or_default())
}

/// Runs `operation`, records the databases that it changes, and converts its error.
fn run_sql_operation<T>(operation: impl FnOnce() -> Result<T, SqlError>) -> JsResult<T> {
    let result = operation();
    for path in vfs::take_changed_paths() {
        get_world().record_plugin_write(&get_attribution(), &path);
    }
    result.map_err(|error| {
        if error.0 == ffi::SQLITE_NOMEM {
            get_engine().report_limit_exceeded(&format!("{MAX_MEMORY_MIB} MiB of SQLite memory"));
        }
        functions::take_exception().unwrap_or_else(|| {
            let thrown = build_coded_error("Error", "ERR_SQLITE_ERROR", &error.1);
            thrown.with("errcode", error.0).with("errstr", error.describe_sqlite_error_code())
        })
    })
}

fn build_invalid_state_error(message: &str) -> Thrown {
    build_coded_error("Error", "ERR_INVALID_STATE", message)
}

impl Database {
    fn get_connection(&self) -> JsResult<Rc<Connection>> {
        self.connection.borrow().clone().ok_or_else(|| build_invalid_state_error("database is not open"))
    }

    fn close(&self) -> JsResult<()> {
        let statements: Vec<_> = self.statements.borrow().iter().filter_map(Weak::upgrade).collect();
        statements.iter().try_for_each(|cell| close_statement(cell))?;
        let connection = self.connection.take();
        run_sql_operation(|| {
            drop(connection);
            Ok(())
        })
    }

    fn prepare(&self, sql: &str) -> JsResult<Value> {
        let connection = self.get_connection()?;
        let cell = Rc::new(RefCell::new(Some(run_sql_operation(|| Statement::prepare(connection, sql))?)));
        let mut statements = self.statements.borrow_mut();
        if statements.len() == statements.capacity() {
            statements.retain(|statement| statement.strong_count() > 0);
        }
        statements.push(Rc::downgrade(&cell));
        Ok(build_statement_binding(&cell))
    }

    /// Arguments: `(name, argumentCount, isDeterministic, isAggregate, callback)`.
    fn define_function(&self, call: &Call) -> JsResult<()> {
        let (name, argument_count) = (call.text(0)?, call.arg(1).as_f64().unwrap_or(-1.0) as i32);
        let (connection, callback) = (self.get_connection()?, Callback::register(call.arg(4)));
        let mut flags = FunctionFlags::SQLITE_UTF8;
        flags.set(FunctionFlags::SQLITE_DETERMINISTIC, call.arg(2).is_truthy());
        let result = match call.arg(3).is_truthy() {
            true => connection.create_aggregate_function(&*name, argument_count, flags, callback),
            false => connection
                .create_scalar_function(&*name, argument_count, flags, move |context| callback.call_scalar(context)),
        };
        run_sql_operation(|| result.map_err(|error| to_sql_error(&error)))
    }
}

fn build_database_binding(database: Rc<Database>) -> Value {
    type Method = fn(&Database, &Call) -> JsResult<Value>;
    let methods: [(&str, Method); 7] = [
        ("close", |database, _| database.close().map(Value::from)),
        ("prepare", |database, call| database.prepare(&call.text(0)?)),
        ("defineFunction", |database, call| database.define_function(call).map(Value::from)),
        ("exec", |database, call| {
            let (connection, sql) = (database.get_connection()?, call.text(0)?);
            run_sql_operation(|| statement::execute_script(&connection, &sql)).map(Value::from)
        }),
        ("isTransaction", |database, _| Ok((!database.get_connection()?.is_autocommit()).into())),
        ("getChangeCount", |database, _| Ok(database.get_connection()?.changes().into())),
        ("getLastRowId", |database, _| Ok(Value::bigint(database.get_connection()?.last_insert_rowid()))),
    ];
    methods.into_iter().fold(Value::object(), |binding, (name, method)| {
        let database = database.clone();
        binding.with_method(name, move |call| method(&database, call))
    })
}

fn borrow_statement(cell: &StatementCell) -> JsResult<std::cell::RefMut<'_, Option<Statement>>> {
    cell.try_borrow_mut().map_err(|_| build_invalid_state_error("statement is already being executed"))
}

fn close_statement(cell: &StatementCell) -> JsResult<()> {
    borrow_statement(cell).map(|mut statement| drop(statement.take()))
}

fn build_statement_binding(cell: &Rc<StatementCell>) -> Value {
    type Method = fn(&mut Statement, &Call) -> JsResult<Value>;
    fn to_js_string_or_null(text: Option<String>) -> Value {
        text.map_or_else(Value::null, Value::from)
    }
    let methods: [(&str, Method); 8] = [
        ("getSql", |statement, _| Ok(statement.get_sql().into())),
        ("getExpandedSql", |statement, _| Ok(statement.get_expanded_sql().into())),
        ("listParameterNames", |statement, _| Ok(Value::array(statement.list_parameter_names()))),
        ("listColumns", |statement, _| {
            Ok(Value::array(
                statement.list_columns().into_iter().map(|column| Value::array(column.map(to_js_string_or_null))),
            ))
        }),
        ("clearBindings", |statement, _| {
            statement.clear_bindings();
            Ok(Value::undefined())
        }),
        ("bind", |statement, call| {
            let value = to_sql_value(&call.arg(1))?;
            run_sql_operation(|| statement.bind(call.index(0) as i32, &value)).map(Value::from)
        }),
        ("reset", |statement, _| run_sql_operation(|| statement.reset()).map(Value::from)),
        ("step", |statement, _| {
            Ok(run_sql_operation(|| statement.step())?.map(|row| Value::array(row.iter().map(to_js_value))).into())
        }),
    ];
    let binding = methods.into_iter().fold(Value::object(), |binding, (name, method)| {
        let cell = cell.clone();
        binding.with_method(name, move |call| match &mut *borrow_statement(&cell)? {
            Some(statement) => method(statement, call),
            None => Err(build_invalid_state_error("statement has been finalized")),
        })
    });
    let cell = cell.clone();
    binding.with_method("close", move |_| close_statement(&cell))
}

/// Converts every integer to a `BigInt`.
fn to_js_value(value: &SqlValue) -> Value {
    match value {
        SqlValue::Null => Value::null(),
        SqlValue::Integer(integer) => Value::bigint(*integer),
        SqlValue::Real(real) => (*real).into(),
        SqlValue::Text(text) => text.into(),
        SqlValue::Blob(bytes) => Value::bytes(bytes),
    }
}

/// `value` is `null`, a number, a string, a `Uint8Array` or a 64-bit `BigInt`.
fn to_sql_value(value: &Value) -> JsResult<SqlValue> {
    Ok(match value.type_of() {
        "number" => value.as_f64().into(),
        "bigint" => value.to_text()?.parse::<i64>().ok().into(),
        "string" => value.to_text()?.into(),
        _ => value.as_bytes().into(),
    })
}
