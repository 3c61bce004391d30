//! `WebAssembly`, on the wasmi interpreter.
//!
//! An imported function suspends the interpreter, and JS runs outside it. So no borrow of the store is held across JS.

use std::cell::{OnceCell, RefCell, RefMut};

use wasmi::{
    CompilationMode, Config, Engine, Error, Extern, ExternType, Func, FuncType, Instance, Memory, MemoryType, Module,
    Nullable, Ref, ResumableCall, Store, StoreLimits, StoreLimitsBuilder, Val, ValType,
};

use crate::engine::{Call, JsResult, Script, Thrown, Value, get_engine, report_unsupported, script};

const MAX_MEMORY_MIB: usize = 512;
/// The instructions that count as 10,000 loop iterations of JS.
const FUEL_PER_INTERRUPT_CHECK: u64 = 200_000;

struct StoreData {
    limits: StoreLimits,
    /// The index in `Runtime::imports` and the arguments of the import that suspended the interpreter.
    pending_import: Option<(usize, Vec<Val>)>,
}

/// JS refers to a module, and to a function, memory, table or global, by its index.
#[derive(Default)]
struct Runtime {
    store: OnceCell<RefCell<Store<StoreData>>>,
    modules: RefCell<Vec<Module>>,
    externs: RefCell<Vec<Extern>>,
    imports: RefCell<Vec<(Value, FuncType)>>,
    /// Each `ArrayBuffer` that JS has, with its memory and the size at its creation.
    buffers: RefCell<Vec<(usize, usize, Value)>>,
}

pub(super) fn build_namespace() -> JsResult<Value> {
    static WASM_SCRIPT: Script = script!("wasm.js");
    type Method = fn(&Runtime, &Call) -> JsResult<Value>;
    let methods: [(&str, Method); 8] = [
        ("compile", Runtime::compile),
        ("instantiate", Runtime::instantiate),
        ("callFunction", Runtime::call_function),
        ("createMemory", Runtime::create_memory),
        ("growMemory", Runtime::grow_memory),
        ("getBuffer", Runtime::get_memory_buffer),
        ("getGlobal", Runtime::get_global),
        ("getTableElement", Runtime::get_table_element),
    ];
    WASM_SCRIPT.run(methods.into_iter().fold(Value::object(), |native, (name, method)| {
        native.with_stateless_method(name, move |call| method(&get_engine().state::<Runtime>(), call))
    }))
}

fn create_store() -> RefCell<Store<StoreData>> {
    let limits = StoreLimitsBuilder::new().memory_size(MAX_MEMORY_MIB << 20).trap_on_grow_failure(true).build();
    // Lazy compilation consumes fuel, and cannot be resumed.
    let engine = Engine::new(Config::default().consume_fuel(true).compilation_mode(CompilationMode::Eager));
    let mut store = Store::new(&engine, StoreData { limits, pending_import: None });
    store.limiter(|data| &mut data.limits);
    store.into()
}

fn report_interpreter_failure(error: impl std::fmt::Display) -> Thrown {
    report_unsupported(format!("WebAssembly that fails in the interpreter ({error})"))
}

fn get_kind(extern_type: &ExternType) -> &'static str {
    match extern_type {
        ExternType::Func(_) => "function",
        ExternType::Global(_) => "global",
        ExternType::Memory(_) => "memory",
        ExternType::Table(_) => "table",
    }
}

impl Runtime {
    /// Fails if JS has transferred a memory's buffer, which Node forbids, because growing would invalidate the new one.
    fn borrow_store(&self) -> JsResult<RefMut<'_, Store<StoreData>>> {
        let buffers = self.buffers.borrow().clone();
        if !buffers.iter().all(|(_, _, buffer)| buffer.is_attached_array_buffer()) {
            return Err(report_unsupported("transferring the buffer of a WebAssembly.Memory"));
        }
        Ok(self.store.get_or_init(create_store).borrow_mut())
    }

    /// Runs `operation`, which may grow a memory, then detaches the buffer of each memory that has grown.
    fn update_store<T>(&self, operation: impl FnOnce(&mut Store<StoreData>) -> T) -> JsResult<T> {
        let mut store = self.borrow_store()?;
        store.set_fuel(FUEL_PER_INTERRUPT_CHECK).map_err(report_interpreter_failure)?;
        let result = operation(&mut store);
        self.buffers.borrow_mut().retain(|(index, size, buffer)| {
            let is_current = self.get_memory(*index).data_size(&*store) == *size;
            if !is_current {
                buffer.detach_array_buffer();
            }
            is_current
        });
        Ok(result)
    }

    fn add_extern(&self, item: Extern) -> Value {
        self.externs.borrow_mut().push(item);
        (self.externs.borrow().len() - 1).into()
    }

    fn get_extern(&self, index: usize) -> Extern {
        self.externs.borrow()[index]
    }

    fn get_memory(&self, index: usize) -> Memory {
        self.get_extern(index).into_memory().expect("the index is a memory's")
    }

    /// Arguments: `(bytes)`. Returns `{index, imports, exports}`.
    fn compile(&self, call: &Call) -> JsResult<Value> {
        let engine = self.borrow_store()?.engine().clone();
        let module =
            Module::new(&engine, call.arg(0).as_bytes().unwrap_or_default()).map_err(report_interpreter_failure)?;
        let describe =
            |object: Value, name: &str, wasm_type| object.with("name", name).with("kind", get_kind(wasm_type));
        let imports: Vec<_> = module.imports().map(|item| (item.module(), item.name(), item.ty().clone())).collect();
        let exports: Vec<_> = module.exports().map(|item| (item.name(), item.ty().clone())).collect();
        let imports = imports
            .iter()
            .map(|(from, name, wasm_type)| describe(Value::object().with("module", *from), name, wasm_type));
        let exports = exports.iter().map(|(name, wasm_type)| describe(Value::object(), name, wasm_type));
        let description = Value::object().with("imports", Value::array(imports)).with("exports", Value::array(exports));
        self.modules.borrow_mut().push(module.clone());
        Ok(description.with("index", self.modules.borrow().len() - 1))
    }

    /// Arguments: `(moduleIndex, imports)`, where an import is a function or an index. Returns an index for each export.
    fn instantiate(&self, call: &Call) -> JsResult<Value> {
        let (module, values) = (self.modules.borrow()[call.index(0)].clone(), call.arg(1).items()?);
        let instance = self.update_store(|store| {
            let imports = module.imports().zip(values).map(|(import, value)| match import.ty() {
                ExternType::Func(wasm_type) => self.create_import(store, value, wasm_type.clone()).into(),
                _ => self.get_extern(value.as_f64().unwrap_or_default() as usize),
            });
            let imports: Vec<_> = imports.collect();
            Instance::new(store, &module, &imports)
        });
        let (instance, store) = (instance?.map_err(report_interpreter_failure)?, self.borrow_store()?);
        let exports = module.exports().filter_map(|export| instance.get_export(&*store, export.name()));
        Ok(Value::array(exports.map(|item| self.add_extern(item))))
    }

    fn create_import(&self, store: &mut Store<StoreData>, function: Value, wasm_type: FuncType) -> Func {
        let index = self.imports.borrow().len();
        self.imports.borrow_mut().push((function, wasm_type.clone()));
        Func::new(store, wasm_type, move |mut caller, arguments, _| {
            caller.data_mut().pending_import = Some((index, arguments.to_vec()));
            Err(Error::new("a start function calls an import"))
        })
    }

    /// Arguments: `(index, arguments, createTrapError)`.
    fn call_function(&self, call: &Call) -> JsResult<Value> {
        let function = self.get_extern(call.index(0)).into_func().expect("the index is a function's");
        let wasm_type = function.ty(&*self.borrow_store()?);
        let arguments = to_wasm_values(&call.arg(1).items()?, wasm_type.params())?;
        let mut results: Vec<_> = wasm_type.results().iter().copied().map(Val::default_for_ty).collect();
        let mut state = self.update_store(|store| function.call_resumable(store, &arguments, &mut results))?;
        loop {
            state = match state {
                Ok(ResumableCall::Finished) => break,
                Ok(ResumableCall::HostTrap(suspended)) => {
                    let values = self.call_pending_import()?;
                    self.update_store(|store| suspended.resume(store, &values, &mut results))?
                }
                Ok(ResumableCall::OutOfFuel(suspended)) => {
                    let fuel = suspended.required_fuel().max(FUEL_PER_INTERRUPT_CHECK);
                    get_engine().count_loop_work((fuel / FUEL_PER_INTERRUPT_CHECK) as u32);
                    if get_engine().is_halted() {
                        return Err(Thrown::error("the run has stopped"));
                    }
                    self.update_store(|store| {
                        store.set_fuel(fuel).and_then(|()| suspended.resume(store, &mut results))
                    })?
                }
                Err(error) => {
                    let trap = error.as_trap_code().filter(|trap| *trap != wasmi::TrapCode::GrowthOperationLimited);
                    let trap = trap.ok_or_else(|| report_interpreter_failure(&error))?;
                    return Err(Thrown(call.arg(2).run(&[format!("{trap:?}").into()])?));
                }
            }
        }
        let mut values = to_js_values(&results)?;
        Ok(if values.len() > 1 { Value::array(values) } else { values.pop().into() })
    }

    fn call_pending_import(&self) -> JsResult<Vec<Val>> {
        let pending = self.borrow_store()?.data_mut().pending_import.take();
        let (index, arguments) = pending.expect("only an import suspends the interpreter");
        let (function, wasm_type) = self.imports.borrow()[index].clone();
        let result = function.run(&to_js_values(&arguments)?)?;
        to_wasm_values(&if wasm_type.results().len() > 1 { result.items()? } else { vec![result] }, wasm_type.results())
    }

    /// Arguments: `(initial, maximum)`, in pages. `initial` must not exceed `maximum`.
    fn create_memory(&self, call: &Call) -> JsResult<Value> {
        let wasm_type = MemoryType::new(call.index(0) as u32, call.arg(1).as_f64().map(|pages| pages as u32));
        Ok(self.add_extern(
            self.update_store(|store| Memory::new(store, wasm_type))?.map_err(report_interpreter_failure)?.into(),
        ))
    }

    /// Arguments: `(index, pageCount)`. Returns the previous size, or `undefined` if it would exceed the maximum.
    fn grow_memory(&self, call: &Call) -> JsResult<Value> {
        let memory = self.get_memory(call.index(0));
        Ok(self.update_store(|store| memory.grow(store, call.index(1) as u64))?.ok().into())
    }

    fn get_memory_buffer(&self, call: &Call) -> JsResult<Value> {
        let (index, store) = (call.index(0), self.borrow_store()?);
        if let Some((_, _, buffer)) = self.buffers.borrow().iter().find(|(other, _, _)| *other == index) {
            return Ok(buffer.clone());
        }
        let (start, size) = (self.get_memory(index).data_ptr(&*store), self.get_memory(index).data_size(&*store));
        // SAFETY: the memory lasts as long as the run, and moves only in `update_store`, which detaches the buffer.
        #[expect(unsafe_code, reason = "JS and the interpreter share the memory")]
        let buffer = unsafe { Value::external_array_buffer(start, size) };
        self.buffers.borrow_mut().push((index, size, buffer.clone()));
        Ok(buffer)
    }

    fn get_global(&self, call: &Call) -> JsResult<Value> {
        let global = self.get_extern(call.index(0)).into_global().expect("the index is a global's");
        let value = global.get(&*self.borrow_store()?);
        Ok(to_js_values(&[value])?.pop().into())
    }

    /// Arguments: `(index, elementIndex)`. Returns a function's index, `null`, or `undefined` past the end.
    fn get_table_element(&self, call: &Call) -> JsResult<Value> {
        let table = self.get_extern(call.index(0)).into_table().expect("the index is a table's");
        let element = table.get(&*self.borrow_store()?, call.index(1) as u64);
        Ok(Value::from(element.map(|element| match element {
            Ref::Func(Nullable::Val(function)) => self.add_extern(function.into()),
            _ => Value::null(),
        })))
    }
}

fn report_unsupported_reference_type() -> Thrown {
    report_unsupported("passing a reference or a vector between JS and WebAssembly")
}

fn to_js_values(values: &[Val]) -> JsResult<Vec<Value>> {
    let convert = |value: &Val| match value {
        Val::I32(integer) => Ok((*integer).into()),
        Val::I64(integer) => Ok(Value::bigint(*integer)),
        Val::F32(float) => Ok(f64::from(float.to_float()).into()),
        Val::F64(float) => Ok(float.to_float().into()),
        _ => Err(report_unsupported_reference_type()),
    };
    values.iter().map(convert).collect()
}

fn to_wasm_values(values: &[Value], types: &[ValType]) -> JsResult<Vec<Val>> {
    let convert = |(index, wasm_type): (usize, &ValType)| {
        let value = Value::from(values.get(index));
        let to_number = || -> JsResult<f64> {
            match value.as_f64() {
                Some(number) => Ok(number),
                None => Ok(Value::global("Number")?.run(std::slice::from_ref(&value))?.as_f64().unwrap_or(f64::NAN)),
            }
        };
        Ok(match wasm_type {
            ValType::I32 => Val::I32((to_number()? % 4_294_967_296.0) as i64 as i32),
            ValType::F32 => Val::F32((to_number()? as f32).into()),
            ValType::F64 => Val::F64(to_number()?.into()),
            ValType::I64 => {
                let integer = Value::global("BigInt")?.invoke("asIntN", &[64.into(), value.clone()])?;
                Val::I64(integer.to_text()?.parse().unwrap_or_default())
            }
            _ => return Err(report_unsupported_reference_type()),
        })
    };
    types.iter().enumerate().map(convert).collect()
}
