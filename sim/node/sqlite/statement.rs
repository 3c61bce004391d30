//! Prepared statements. rusqlite's own type borrows its connection and its rows, so JS could not keep one between calls.

use std::{
    ffi::{CStr, CString, c_char, c_int},
    ptr,
    rc::Rc,
    slice,
};

use rusqlite::{Connection, ffi, types::Value as SqlValue};

/// An extended result code and its message.
pub(super) struct SqlError(pub c_int, pub String);

impl SqlError {
    pub(super) fn describe_sqlite_error_code(&self) -> Option<String> {
        // SAFETY: the text is static.
        unsafe { read_text(ffi::sqlite3_errstr(self.0)) }
    }
}

pub(super) struct Statement {
    /// Null if the SQL has only comments.
    raw: *mut ffi::sqlite3_stmt,
    connection: Rc<Connection>,
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn read_text(text: *const c_char) -> Option<String> {
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

fn check_status(connection: &Connection, status: c_int) -> Result<(), SqlError> {
    if status == ffi::SQLITE_OK {
        return Ok(());
    }
    // SAFETY: the connection is open.
    Err(unsafe {
        let message = read_text(ffi::sqlite3_errmsg(connection.handle())).unwrap_or_default();
        SqlError(ffi::sqlite3_extended_errcode(connection.handle()), message)
    })
}

/// Like Node, ignores what follows a NUL character.
fn to_c_string(sql: &str) -> CString {
    CString::new(sql.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

/// Executes every statement in `sql`.
pub(super) fn execute_script(connection: &Connection, sql: &str) -> Result<(), SqlError> {
    let sql = to_c_string(sql);
    // SAFETY: the connection is open, and there is no callback.
    let status =
        unsafe { ffi::sqlite3_exec(connection.handle(), sql.as_ptr(), None, ptr::null_mut(), ptr::null_mut()) };
    check_status(connection, status)
}

// SAFETY, for every call below: `raw` is null or a statement of `connection`, which is open. SQLite accepts a null
// statement and an index out of range, and each text is copied before the next call.
impl Statement {
    /// Prepares the first statement in `sql`.
    pub(super) fn prepare(connection: Rc<Connection>, sql: &str) -> Result<Self, SqlError> {
        let (sql, mut raw) = (to_c_string(sql), ptr::null_mut());
        let status =
            unsafe { ffi::sqlite3_prepare_v2(connection.handle(), sql.as_ptr(), -1, &mut raw, ptr::null_mut()) };
        check_status(&connection, status).map(|()| Self { raw, connection })
    }

    pub(super) fn get_sql(&self) -> Option<String> {
        unsafe { read_text(ffi::sqlite3_sql(self.raw)) }
    }

    pub(super) fn get_expanded_sql(&self) -> Option<String> {
        unsafe {
            let expanded = ffi::sqlite3_expanded_sql(self.raw);
            let text = read_text(expanded);
            ffi::sqlite3_free(expanded.cast());
            text
        }
    }

    pub(super) fn list_parameter_names(&self) -> Vec<Option<String>> {
        let count = unsafe { ffi::sqlite3_bind_parameter_count(self.raw) };
        (1..=count).map(|index| unsafe { read_text(ffi::sqlite3_bind_parameter_name(self.raw, index)) }).collect()
    }

    /// Returns the origin, database, name, table and declared type of each column.
    pub(super) fn list_columns(&self) -> Vec<[Option<String>; 5]> {
        let column_metadata_getters = [
            ffi::sqlite3_column_origin_name,
            ffi::sqlite3_column_database_name,
            ffi::sqlite3_column_name,
            ffi::sqlite3_column_table_name,
            ffi::sqlite3_column_decltype,
        ];
        let count = unsafe { ffi::sqlite3_column_count(self.raw) };
        (0..count).map(|index| column_metadata_getters.map(|get| unsafe { read_text(get(self.raw, index)) })).collect()
    }

    pub(super) fn clear_bindings(&mut self) {
        unsafe { ffi::sqlite3_clear_bindings(self.raw) };
    }

    pub(super) fn bind(&mut self, index: c_int, value: &SqlValue) -> Result<(), SqlError> {
        let (raw, copy) = (self.raw, ffi::SQLITE_TRANSIENT());
        let status = unsafe {
            match value {
                SqlValue::Null => ffi::sqlite3_bind_null(raw, index),
                SqlValue::Integer(integer) => ffi::sqlite3_bind_int64(raw, index, *integer),
                SqlValue::Real(real) => ffi::sqlite3_bind_double(raw, index, *real),
                SqlValue::Text(text) => ffi::sqlite3_bind_text(raw, index, text.as_ptr().cast(), text.len() as _, copy),
                SqlValue::Blob(blob) => ffi::sqlite3_bind_blob(raw, index, blob.as_ptr().cast(), blob.len() as _, copy),
            }
        };
        check_status(&self.connection, status)
    }

    /// Returns the next row, or `None` at the end.
    pub(super) fn step(&mut self) -> Result<Option<Vec<SqlValue>>, SqlError> {
        match unsafe { ffi::sqlite3_step(self.raw) } {
            ffi::SQLITE_ROW => {
                let count = unsafe { ffi::sqlite3_column_count(self.raw) };
                Ok(Some((0..count).map(|index| self.read_column(index)).collect()))
            }
            ffi::SQLITE_DONE => Ok(None),
            status => check_status(&self.connection, status).map(|()| None),
        }
    }

    /// Fails if the statement was in progress and its implicit transaction cannot commit.
    pub(super) fn reset(&mut self) -> Result<(), SqlError> {
        let was_busy = unsafe { ffi::sqlite3_stmt_busy(self.raw) } != 0;
        let status = unsafe { ffi::sqlite3_reset(self.raw) };
        if was_busy { check_status(&self.connection, status) } else { Ok(()) }
    }

    fn read_column(&self, index: c_int) -> SqlValue {
        let copy_bytes = |start: *const u8| match unsafe { ffi::sqlite3_column_bytes(self.raw, index) } {
            length if length > 0 && !start.is_null() => {
                unsafe { slice::from_raw_parts(start, length as usize) }.to_vec()
            }
            _ => Vec::new(),
        };
        unsafe {
            match ffi::sqlite3_column_type(self.raw, index) {
                ffi::SQLITE_INTEGER => SqlValue::Integer(ffi::sqlite3_column_int64(self.raw, index)),
                ffi::SQLITE_FLOAT => SqlValue::Real(ffi::sqlite3_column_double(self.raw, index)),
                ffi::SQLITE_TEXT => {
                    SqlValue::Text(String::from_utf8_lossy_owned(copy_bytes(ffi::sqlite3_column_text(self.raw, index))))
                }
                ffi::SQLITE_BLOB => SqlValue::Blob(copy_bytes(ffi::sqlite3_column_blob(self.raw, index).cast())),
                _ => SqlValue::Null,
            }
        }
    }
}

impl Drop for Statement {
    fn drop(&mut self) {
        unsafe { ffi::sqlite3_finalize(self.raw) };
    }
}
