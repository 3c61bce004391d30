// node:sqlite.

const UNMODELLED_METHODS = `applyChangeset createModule createSession createTagStore deserialize enableDefensive loadExtension
  serialize setAuthorizer`
/** Node's build of SQLite has these functions, and the simulator's lacks them. */
const UNSUPPORTED_SQL_FUNCTION_PATTERN = /\b(?:median|percentile(?:_cont|_disc)?|geopoly\w*)(?=\s*\()/i

/** @param {(path: string, ...flags: boolean[]) => any} openDatabase @param {import('../../engine/types.js').Require} require */
export default (openDatabase, require) => {
  const { coded, markUnsupported, unsupported } = require('sim:errors')
  const { trackHandle } = require('sim:io')
  const createInvalidStateError = (/** @type {string} */ message) => coded(Error, 'ERR_INVALID_STATE', message)
  const createTypeError = (/** @type {string} */ message) => coded(TypeError, 'ERR_INVALID_ARG_TYPE', message)

  /** @param {string} name @param {any} value @param {string} type */
  function validateType(name, value, type) {
    if (typeof value !== type || value === null)
      throw createTypeError(`The "${name}" argument must be ${type === 'object' ? 'an' : 'a'} ${type}.`)
    return value
  }

  /** Returns `defaults`, overridden by the boolean members of `options`. @param {any} options @param {Record<string, boolean>} defaults */
  function parseFlags(options, defaults) {
    validateType('options', options, 'object')
    const parseFlag = (/** @type {string} */ name) =>
      options[name] === undefined ? defaults[name] : validateType(`options.${name}`, options[name], 'boolean')
    return Object.fromEntries(Object.keys(defaults).map((name) => [name, parseFlag(name)]))
  }

  /** Returns `undefined` if SQLite has no such type. @param {any} value */
  function toSqlValue(value) {
    if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength)
    if (value instanceof ArrayBuffer) return new Uint8Array(value)
    if (typeof value === 'boolean') return BigInt(value)
    if (typeof value === 'bigint' && BigInt.asIntN(64, value) !== value)
      throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', 'BigInt value is too large to bind.')
    if (value === null || ['number', 'string', 'bigint'].includes(typeof value)) return value
  }

  /** @param {unknown} value @param {boolean} readsBigInts */
  function fromSqlValue(value, readsBigInts) {
    if (typeof value !== 'bigint' || readsBigInts) return value
    if (Number.isSafeInteger(Number(value))) return Number(value)
    throw coded(RangeError, 'ERR_OUT_OF_RANGE', `Value is too large to be represented as a JavaScript number: ${value}`)
  }

  /** Calls `execute`, whose failure may be due to a function that only Node has. @param {string} sql @param {(sql: string) => any} execute */
  function runSql(sql, execute) {
    try {
      return execute(validateType('sql', sql, 'string'))
    } catch (error) {
      const name = typeof sql === 'string' && UNSUPPORTED_SQL_FUNCTION_PATTERN.exec(sql)?.[0]
      throw name ? unsupported(`the SQL function ${name}`) : error
    }
  }

  class Statement {
    #native
    #database
    #flags
    /** Incremented by each execution, which invalidates an iterator. */
    #executionCount = 0

    /** @param {any} native @param {any} database @param {Record<string, boolean>} flags */
    constructor(native, database, flags) {
      if (!flags) throw coded(TypeError, 'ERR_ILLEGAL_CONSTRUCTOR', 'Illegal constructor')
      this.#native = native
      this.#database = database
      this.#flags = flags
    }

    /** @param {number} index @param {unknown} value */
    #bindValue(index, value) {
      const sqlValue = toSqlValue(value ?? null)
      if (sqlValue === undefined) throw createTypeError(`Provided value cannot be bound to SQLite parameter ${index}.`)
      this.#native.bind(index, sqlValue)
    }

    /** @param {Record<string, unknown>} values @param {(string | undefined)[]} names */
    #bindNamedValues(values, names) {
      for (const [key, value] of Object.entries(values)) {
        const matchesWithoutPrefix = (/** @type {string | undefined} */ name) =>
          this.#flags.allowBareNamedParameters && name?.slice(1) === key
        const [name, conflict] = names.includes(key) ? [key] : names.filter(matchesWithoutPrefix)
        if (conflict)
          throw createInvalidStateError(
            `Cannot create bare named parameter '${key}' because of conflicting names '${name}' and '${conflict}'.`,
          )
        if (name) this.#bindValue(names.indexOf(name) + 1, value)
        else if (!this.#flags.allowUnknownNamedParameters)
          throw createInvalidStateError(`Unknown named parameter '${key}'`)
      }
    }

    /** @param {any[]} args */
    #start(args) {
      const names = this.#native.listParameterNames()
      this.#executionCount++
      this.#native.reset()
      this.#native.clearBindings()
      if (Object(args[0]) === args[0] && toSqlValue(args[0]) === undefined) this.#bindNamedValues(args.shift(), names)
      let index = 0
      for (const value of args) {
        while (/^[^?]/.test(names[index] ?? '?')) index++
        this.#bindValue(++index, value)
      }
    }

    /** Returns a function that reads the next row, or `undefined` at the end. */
    #createRowReader() {
      /** @type {string[] | undefined} */
      let names
      return () => {
        const values = this.#native
          .step()
          ?.map((/** @type {unknown} */ value) => fromSqlValue(value, this.#flags.readBigInts))
        if (!values || this.#flags.returnArrays) return values
        const row = Object.create(null)
        names ??= this.columns().map((column) => column.name)
        names.forEach((name, index) => (row[name] = values[index]))
        return row
      }
    }

    /** @param {unknown[]} args @param {(readRow: () => unknown) => any} read */
    #execute(args, read) {
      this.#start(args)
      try {
        return read(this.#createRowReader())
      } finally {
        this.#native.reset()
      }
    }

    /** @param {unknown[]} args */
    run(...args) {
      this.#execute(args, () => this.#native.step())
      const convert = this.#flags.readBigInts ? BigInt : Number
      return {
        changes: convert(this.#database.getChangeCount()),
        lastInsertRowid: convert(this.#database.getLastRowId()),
      }
    }

    /** @param {unknown[]} args */
    get(...args) {
      return this.#execute(args, (readRow) => readRow())
    }

    /** @param {unknown[]} args */
    all(...args) {
      return this.#execute(args, (readRow) => {
        const rows = []
        for (let row; (row = readRow());) rows.push(row)
        return rows
      })
    }

    /** @param {unknown[]} args */
    iterate(...args) {
      this.#start(args)
      const [executionCount, readRow] = [this.#executionCount, this.#createRowReader()]
      let done = false
      const finish = () => {
        if (!done && executionCount === this.#executionCount) this.#native.reset()
        done = true
        return { __proto__: null, done, value: null }
      }
      const next = () => {
        if (!done && executionCount !== this.#executionCount) throw createInvalidStateError('iterator was invalidated')
        const value = done ? undefined : readRow()
        return value ? { __proto__: null, done, value } : finish()
      }
      return { __proto__: Iterator.prototype, next, return: finish }
    }

    /** @returns {{ name: string }[]} */
    columns() {
      const toColumnMetadata = (/** @type {unknown[]} */ [column, database, name, table, type]) => ({
        __proto__: null,
        column,
        database,
        name,
        table,
        type,
      })
      return this.#native.listColumns().map(toColumnMetadata)
    }

    get sourceSQL() {
      return this.#native.getSql()
    }

    get expandedSQL() {
      return this.#native.getExpandedSql()
    }

    close() {
      this.#native.getSql()
      this.#native.close()
    }

    [Symbol.dispose]() {
      this.#native.close()
    }

    static {
      for (const name of ['allowBareNamedParameters', 'allowUnknownNamedParameters', 'readBigInts', 'returnArrays']) {
        /** @this {Statement} @param {unknown} value */
        function setFlag(value) {
          this.#flags[name] = validateType(name, value, 'boolean')
        }
        Reflect.set(this.prototype, `set${name[0].toUpperCase()}${name.slice(1)}`, setFlag)
      }
      markUnsupported(this.prototype, 'sqlite.Statement', 'resetStats stat')
    }
  }

  class Database {
    /** @type {any} */
    #native
    /** @type {(() => void) | undefined} */
    #releaseHandle
    /** @type {string} */
    #path
    #flags
    #statementFlags
    #timeout

    /** @param {any} path @param {any[]} rest */
    constructor(path, ...rest) {
      const options = rest.length > 0 ? rest[0] : {}
      this.#path = path instanceof Uint8Array ? Buffer.from(path).toString() : (path?.href ?? path)
      if (typeof this.#path !== 'string' || this.#path.includes('\0'))
        throw createTypeError('The "path" argument must be a string, Uint8Array, or URL without null bytes.')
      this.#flags = parseFlags(options, {
        open: true,
        readOnly: false,
        enableForeignKeyConstraints: true,
        enableDoubleQuotedStringLiterals: false,
        allowExtension: false,
        defensive: true,
      })
      this.#statementFlags = parseFlags(options, {
        readBigInts: false,
        returnArrays: false,
        allowBareNamedParameters: true,
        allowUnknownNamedParameters: false,
      })
      this.#timeout = options.timeout ?? 0
      if (!Number.isInteger(this.#timeout)) throw createTypeError('The "options.timeout" argument must be an integer.')
      if (options.limits) unsupported('sqlite.Database with limits')
      if (this.#flags.open) this.open()
    }

    get #connection() {
      if (!this.#native) throw createInvalidStateError('database is not open')
      return this.#native
    }

    open() {
      if (this.#native) throw createInvalidStateError('database is already open')
      const { readOnly, enableDoubleQuotedStringLiterals, defensive, enableForeignKeyConstraints } = this.#flags
      this.#native = openDatabase(this.#path, readOnly, enableDoubleQuotedStringLiterals, defensive)
      this.#native.exec(`PRAGMA busy_timeout = ${this.#timeout}; PRAGMA foreign_keys = ${enableForeignKeyConstraints}`)
      this.#releaseHandle = trackHandle(`the database ${this.#path}`)
    }

    close() {
      this.#connection.close()
      this.#native = undefined
      this.#releaseHandle?.()
    }

    [Symbol.dispose]() {
      if (this.#native) this.close()
    }

    get isOpen() {
      return Boolean(this.#native)
    }

    get isTransaction() {
      return this.#connection.isTransaction()
    }

    get limits() {
      return unsupported('sqlite.Database.limits')
    }

    /** @param {string} sql */
    exec(sql) {
      runSql(sql, this.#connection.exec)
    }

    /** @param {string} sql */
    prepare(sql, options = {}) {
      const statement = runSql(sql, this.#connection.prepare)
      if (statement.getSql() === undefined)
        throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', 'The SQL query contains no statements.')
      return new Statement(statement, this.#native, parseFlags(options, this.#statementFlags))
    }

    location(name = 'main') {
      using statement = this.prepare('PRAGMA database_list', { returnArrays: true })
      return statement.all().find((/** @type {string[]} */ row) => row[1] === name)?.[2] || null
    }

    /** @param {boolean} isEnabled */
    enableLoadExtension(isEnabled) {
      if (isEnabled && !this.#flags.allowExtension)
        throw createInvalidStateError('Cannot enable extension loading because it was disabled at database creation.')
    }

    /** @param {string} name @param {any} options @param {number} argumentCount @param {boolean} isAggregate @param {(rows: unknown[][]) => unknown} evaluate */
    #defineFunction(name, options, argumentCount, isAggregate, evaluate) {
      const flags = parseFlags(options, { deterministic: false, useBigIntArguments: false, varargs: false })
      const callback = (/** @type {unknown[][]} */ rows) => {
        const result = evaluate(rows.map((row) => row.map((value) => fromSqlValue(value, flags.useBigIntArguments))))
        const sqlValue = toSqlValue(result ?? null)
        if (sqlValue !== undefined) return sqlValue
        const message =
          result instanceof Promise
            ? 'Asynchronous user-defined functions are not supported'
            : 'Returned JavaScript value cannot be converted to a SQLite value'
        throw Object.assign(coded(Error, 'ERR_SQLITE_ERROR', message), { errcode: 1, errstr: 'SQL logic error' })
      }
      this.#connection.defineFunction(
        validateType('name', name, 'string'),
        flags.varargs ? -1 : argumentCount,
        flags.deterministic,
        isAggregate,
        callback,
      )
    }

    /** @param {string} name @param {any[]} rest */
    function(name, ...rest) {
      const [options, body] = rest.length > 1 ? rest : [{}, rest[0]]
      validateType('function', body, 'function')
      this.#defineFunction(name, options, body.length, false, ([args]) => body(...args))
    }

    /** @param {string} name @param {any} options */
    aggregate(name, options) {
      const { start, step, result = (/** @type {unknown} */ value) => value, inverse } = options
      if (inverse) unsupported('a window function in sqlite.Database.aggregate')
      validateType('options.step', step, 'function')
      const evaluate = (/** @type {unknown[][]} */ rows) =>
        result(
          rows.reduce((accumulator, args) => step(accumulator, ...args), typeof start === 'function' ? start() : start),
        )
      this.#defineFunction(name, options, Math.max(step.length - 1, 0), true, evaluate)
    }
  }
  markUnsupported(Database.prototype, 'sqlite.Database', UNMODELLED_METHODS)

  return { Database, DatabaseSync: Database, Statement, StatementSync: Statement }
}
