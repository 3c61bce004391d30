//! SQLite's only VFS: the files and the clock of the current run's `World`. The VFSes of the real disk are unregistered.

use std::{
    cell::{Cell, RefCell},
    ffi::{CStr, c_char, c_int, c_void},
    mem, ptr,
    rc::Rc,
    slice,
    sync::Once,
};

use indexmap::IndexSet;
use rusqlite::ffi::{self, sqlite3_file, sqlite3_int64, sqlite3_vfs};

use super::locks::FileLock;
use crate::{
    engine::{get_engine, get_world},
    node::date::get_local_time,
    trace::Millis,
    world::{Errno, OpenFile, OpenMode},
};

/// 1970-01-01 as a Julian day number, in milliseconds.
const UNIX_EPOCH_JULIAN_MS: i64 = 210_866_760_000_000;

/// The databases that SQLite has changed since the last call of [`take_changed_paths`].
#[derive(Default)]
struct ChangedPaths(RefCell<IndexSet<String>>);

pub(super) fn take_changed_paths() -> IndexSet<String> {
    get_engine().state::<ChangedPaths>().0.take()
}

/// SQLite allocates this, and reads only `base`.
#[repr(C)]
struct File {
    base: sqlite3_file,
    file: OpenFile,
    lock: FileLock,
    /// The database that a write changes. A journal or a temporary file has none.
    database_path: Option<String>,
}

impl File {
    fn run_write_operation(&self, error_code: c_int, operation: impl FnOnce() -> Result<(), Errno>) -> c_int {
        match get_world().check_file_fault(&self.file.path).and_then(|()| operation()) {
            Ok(()) => {
                get_engine().state::<ChangedPaths>().0.borrow_mut().extend(self.database_path.clone());
                ffi::SQLITE_OK
            }
            Err(Errno::NoSpace) => ffi::SQLITE_FULL,
            Err(_) => error_code,
        }
    }
}

/// Replaces SQLite's VFSes once for the process, and resets its random generator once for the run.
pub(super) fn install() {
    #[derive(Default)]
    struct RandomSeedState(Cell<bool>);
    static VFS_REGISTRATION: Once = Once::new();
    // SAFETY: no connection exists before the first call, and the VFS is never freed.
    VFS_REGISTRATION.call_once(|| unsafe {
        while let Some(vfs) = ffi::sqlite3_vfs_find(ptr::null()).as_mut() {
            ffi::sqlite3_vfs_unregister(vfs);
        }
        let vfs = sqlite3_vfs {
            iVersion: 2,
            szOsFile: size_of::<File>() as c_int,
            mxPathname: 4096,
            zName: c"dsh-sim".as_ptr(),
            xOpen: Some(open_file),
            xDelete: Some(delete_file),
            xAccess: Some(check_access),
            xFullPathname: Some(resolve_path),
            xRandomness: Some(fill_random_seed),
            xSleep: Some(sleep),
            xCurrentTimeInt64: Some(get_current_time),
            ..mem::zeroed()
        };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(vfs)), 1);
        // Mode 2 replaces the C library's `localtime`, which has the time zone of the real machine.
        let convert: unsafe extern "C" fn(*const i64, *mut [c_int; 6]) -> c_int = convert_to_local_time;
        ffi::sqlite3_test_control(ffi::SQLITE_TESTCTRL_LOCALTIME_FAULT, 2, convert);
    });
    if !get_engine().state::<RandomSeedState>().0.replace(true) {
        // SAFETY: a length of 0 only resets the generator.
        unsafe { ffi::sqlite3_randomness(0, ptr::null_mut()) };
    }
}

// SAFETY, for every callback below: SQLite passes valid pointers with the sizes of its VFS interface, and passes a file
// only between a successful `open_file` and `close_file`, on the thread of the run that opened it.

unsafe fn path_from_c_string(path: *const c_char) -> String {
    unsafe { CStr::from_ptr(path) }.to_string_lossy().into()
}

unsafe fn get_file<'a>(file: *mut sqlite3_file) -> &'a File {
    unsafe { &*file.cast() }
}

unsafe extern "C" fn open_file(
    _vfs: *mut sqlite3_vfs,
    name: ffi::sqlite3_filename,
    out_file: *mut sqlite3_file,
    mut flags: c_int,
    out_flags: *mut c_int,
) -> c_int {
    let world = get_world();
    let temporary_path = || world.paths.style.join(&[world.paths.temp, "etilqs_0"]);
    let path = if name.is_null() { temporary_path() } else { unsafe { path_from_c_string(name) } };
    let is_new = world.files.stat(&path).is_err();
    let open = |flags: c_int| {
        let (write, creates) = (flags & ffi::SQLITE_OPEN_READWRITE != 0, flags & ffi::SQLITE_OPEN_CREATE != 0);
        let mode = OpenMode { read: true, write, create: creates.then_some(0o644), ..OpenMode::default() };
        world.files.open(&path, mode)
    };
    let open_result = world.check_file_fault(&path).and_then(|()| match open(flags) {
        Err(Errno::Access) => {
            flags = flags & !(ffi::SQLITE_OPEN_READWRITE | ffi::SQLITE_OPEN_CREATE) | ffi::SQLITE_OPEN_READONLY;
            open(flags)
        }
        result => result,
    });
    let Ok(file) = open_result else {
        unsafe { (*out_file).pMethods = ptr::null() };
        return ffi::SQLITE_CANTOPEN;
    };
    if flags & ffi::SQLITE_OPEN_DELETEONCLOSE != 0 {
        _ = world.files.unlink(&path);
    }
    let is_database = flags & ffi::SQLITE_OPEN_MAIN_DB != 0;
    let database_path = if is_database { Some(&*file.path) } else { file.path.strip_suffix("-wal") }.map(String::from);
    if is_new && is_database {
        get_engine().state::<ChangedPaths>().0.borrow_mut().extend(database_path.clone());
    }
    let (base, lock) = (sqlite3_file { pMethods: &IO_METHODS }, FileLock::new(file.stat().inode));
    unsafe {
        out_file.cast::<File>().write(File { base, file, lock, database_path });
        if !out_flags.is_null() {
            *out_flags = flags;
        }
    }
    ffi::SQLITE_OK
}

unsafe extern "C" fn delete_file(_vfs: *mut sqlite3_vfs, path: *const c_char, _syncs_directory: c_int) -> c_int {
    match get_world().files.unlink(&unsafe { path_from_c_string(path) }) {
        Ok(()) => ffi::SQLITE_OK,
        Err(Errno::NoEntry) => ffi::SQLITE_IOERR_DELETE_NOENT,
        Err(_) => ffi::SQLITE_IOERR_DELETE,
    }
}

unsafe extern "C" fn check_access(_vfs: *mut sqlite3_vfs, path: *const c_char, _: c_int, out: *mut c_int) -> c_int {
    // As in SQLite's Unix VFS, an empty file counts as absent.
    unsafe { *out = get_world().files.stat(&path_from_c_string(path)).is_ok_and(|stat| stat.size > 0).into() };
    ffi::SQLITE_OK
}

unsafe extern "C" fn resolve_path(_vfs: *mut sqlite3_vfs, path: *const c_char, size: c_int, out: *mut c_char) -> c_int {
    let world = get_world();
    let absolute = world.paths.style.resolve(world.paths.host, &unsafe { path_from_c_string(path) });
    let resolved = world.files.realpath(&absolute).unwrap_or(absolute) + "\0";
    if resolved.len() > size as usize {
        return ffi::SQLITE_CANTOPEN;
    }
    unsafe { ptr::copy_nonoverlapping(resolved.as_ptr(), out.cast(), resolved.len()) };
    ffi::SQLITE_OK
}

/// The seed is constant. SQL's `random` does not use it: see `functions.rs`.
unsafe extern "C" fn fill_random_seed(_vfs: *mut sqlite3_vfs, length: c_int, out: *mut c_char) -> c_int {
    unsafe { out.write_bytes(0, length as usize) };
    length
}

unsafe extern "C" fn sleep(_vfs: *mut sqlite3_vfs, microseconds: c_int) -> c_int {
    get_world().clock.block_for((microseconds as Millis).div_ceil(1000));
    microseconds
}

unsafe extern "C" fn get_current_time(_vfs: *mut sqlite3_vfs, out: *mut sqlite3_int64) -> c_int {
    unsafe { *out = UNIX_EPOCH_JULIAN_MS + get_world().clock.unix_millis() as i64 };
    ffi::SQLITE_OK
}

/// `out` is the first members of a `struct tm`.
unsafe extern "C" fn convert_to_local_time(unix_seconds: *const i64, out: *mut [c_int; 6]) -> c_int {
    let Some(time) = get_local_time(unsafe { *unix_seconds }) else { return 1 };
    let [second, minute, hour, day, month] =
        [time.second(), time.minute(), time.hour(), time.day(), time.month()].map(c_int::from);
    unsafe { *out = [second, minute, hour, day, month - 1, c_int::from(time.year()) - 1900] };
    0
}

static IO_METHODS: ffi::sqlite3_io_methods = ffi::sqlite3_io_methods {
    iVersion: 2,
    xClose: Some(close_file),
    xRead: Some(read_file),
    xWrite: Some(write_file),
    xTruncate: Some(truncate_file),
    xSync: Some(sync_file),
    xFileSize: Some(get_file_size),
    xLock: Some(lock_file),
    xUnlock: Some(unlock_file),
    xCheckReservedLock: Some(check_reserved_lock),
    xFileControl: Some(handle_file_control),
    xSectorSize: None,
    xDeviceCharacteristics: Some(get_device_characteristics),
    xShmMap: Some(map_shared_memory),
    xShmLock: Some(lock_shared_memory),
    xShmBarrier: Some(shared_memory_barrier),
    xShmUnmap: Some(unmap_shared_memory),
    xFetch: None,
    xUnfetch: None,
};

unsafe extern "C" fn close_file(file: *mut sqlite3_file) -> c_int {
    unsafe { file.cast::<File>().drop_in_place() };
    ffi::SQLITE_OK
}

unsafe extern "C" fn read_file(file: *mut sqlite3_file, out: *mut c_void, length: c_int, offset: i64) -> c_int {
    let (file, out) = unsafe { (get_file(file), slice::from_raw_parts_mut(out.cast::<u8>(), length as usize)) };
    let Ok(bytes) = file.file.read_at(Some(offset as usize), out.len()) else { return ffi::SQLITE_IOERR_READ };
    out[..bytes.len()].copy_from_slice(&bytes);
    out[bytes.len()..].fill(0);
    if bytes.len() < out.len() { ffi::SQLITE_IOERR_SHORT_READ } else { ffi::SQLITE_OK }
}

unsafe extern "C" fn write_file(file: *mut sqlite3_file, data: *const c_void, length: c_int, offset: i64) -> c_int {
    let (file, data) = unsafe { (get_file(file), slice::from_raw_parts(data.cast(), length as usize)) };
    file.run_write_operation(ffi::SQLITE_IOERR_WRITE, || {
        get_world().files.write_at(&file.file, Some(offset as usize), data)
    })
}

unsafe extern "C" fn truncate_file(file: *mut sqlite3_file, length: i64) -> c_int {
    let file = unsafe { get_file(file) };
    file.run_write_operation(ffi::SQLITE_IOERR_TRUNCATE, || get_world().files.truncate(&file.file, length as usize))
}

extern "C" fn sync_file(_file: *mut sqlite3_file, _flags: c_int) -> c_int {
    ffi::SQLITE_OK
}

unsafe extern "C" fn get_file_size(file: *mut sqlite3_file, out: *mut i64) -> c_int {
    unsafe { *out = get_file(file).file.stat().size as i64 };
    ffi::SQLITE_OK
}

fn to_lock_status(is_granted: bool) -> c_int {
    if is_granted { ffi::SQLITE_OK } else { ffi::SQLITE_BUSY }
}

unsafe extern "C" fn lock_file(file: *mut sqlite3_file, level: c_int) -> c_int {
    to_lock_status(unsafe { get_file(file) }.lock.raise_lock_level(level))
}

unsafe extern "C" fn unlock_file(file: *mut sqlite3_file, level: c_int) -> c_int {
    unsafe { get_file(file) }.lock.lower_lock_level(level);
    ffi::SQLITE_OK
}

unsafe extern "C" fn check_reserved_lock(file: *mut sqlite3_file, out: *mut c_int) -> c_int {
    unsafe { *out = get_file(file).lock.is_reserved().into() };
    ffi::SQLITE_OK
}

unsafe extern "C" fn handle_file_control(file: *mut sqlite3_file, operation: c_int, out: *mut c_void) -> c_int {
    if operation != ffi::SQLITE_FCNTL_HAS_MOVED {
        return ffi::SQLITE_NOTFOUND;
    }
    let file = &unsafe { get_file(file) }.file;
    let is_at_original_path = get_world().files.stat(&file.path).is_ok_and(|stat| stat.inode == file.stat().inode);
    unsafe { *out.cast::<c_int>() = (!is_at_original_path).into() };
    ffi::SQLITE_OK
}

extern "C" fn get_device_characteristics(_file: *mut sqlite3_file) -> c_int {
    ffi::SQLITE_IOCAP_POWERSAFE_OVERWRITE
}

unsafe extern "C" fn map_shared_memory(
    file: *mut sqlite3_file,
    index: c_int,
    size: c_int,
    extends: c_int,
    out: *mut *mut c_void,
) -> c_int {
    let region = unsafe { get_file(file) }.lock.get_shared_memory_region(index as usize, size as usize, extends != 0);
    unsafe { *out = region.map_or(ptr::null_mut(), |region| Rc::as_ptr(&region).cast::<c_void>().cast_mut()) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn lock_shared_memory(file: *mut sqlite3_file, offset: c_int, count: c_int, flags: c_int) -> c_int {
    let (lock, slots) = (&unsafe { get_file(file) }.lock, (((1 << count) - 1) << offset) as u8);
    if flags & ffi::SQLITE_SHM_UNLOCK != 0 {
        lock.unlock_shared_memory_slots(slots);
        return ffi::SQLITE_OK;
    }
    to_lock_status(lock.lock_shared_memory_slots(slots, flags & ffi::SQLITE_SHM_EXCLUSIVE != 0))
}

extern "C" fn shared_memory_barrier(_file: *mut sqlite3_file) {}

unsafe extern "C" fn unmap_shared_memory(file: *mut sqlite3_file, _deletes: c_int) -> c_int {
    unsafe { get_file(file) }.lock.unmap_shared_memory_regions();
    ffi::SQLITE_OK
}
