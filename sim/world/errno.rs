//! The errors of system calls, in libuv's names and words.

use std::fmt;

macro_rules! errnos {
    ($($name:ident $code:literal $number:literal $description:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Errno {
            $($name,)*
        }

        /// In the order of the variants: each with its code, its number on Linux and its description.
        const ERRNO_TABLE: &[(Errno, &str, i32, &str)] = &[$((Errno::$name, $code, $number, $description),)*];
    };
}

errnos! {
    Access "EACCES" 13 "permission denied",
    Again "EAGAIN" 11 "resource temporarily unavailable",
    BadDescriptor "EBADF" 9 "bad file descriptor",
    BrokenPipe "EPIPE" 32 "broken pipe",
    Busy "EBUSY" 16 "resource busy or locked",
    CrossDevice "EXDEV" 18 "cross-device link not permitted",
    Exists "EEXIST" 17 "file already exists",
    Invalid "EINVAL" 22 "invalid argument",
    Io "EIO" 5 "i/o error",
    IsDirectory "EISDIR" 21 "illegal operation on a directory",
    Loop "ELOOP" 40 "too many symbolic links encountered",
    NameTooLong "ENAMETOOLONG" 36 "name too long",
    NoBuffers "ENOBUFS" 105 "no buffer space available",
    NoEntry "ENOENT" 2 "no such file or directory",
    NoMemory "ENOMEM" 12 "not enough memory",
    NoProcess "ESRCH" 3 "no such process",
    NoSpace "ENOSPC" 28 "no space left on device",
    NotDirectory "ENOTDIR" 20 "not a directory",
    NotEmpty "ENOTEMPTY" 39 "directory not empty",
    NotPermitted "EPERM" 1 "operation not permitted",
    ReadOnly "EROFS" 30 "read-only file system",
    TableOverflow "ENFILE" 23 "file table overflow",
    TextBusy "ETXTBSY" 26 "text file is busy",
    TimedOut "ETIMEDOUT" 110 "connection timed out",
    TooManyFiles "EMFILE" 24 "too many open files",
    Unknown "UNKNOWN" 4094 "unknown error",
}

impl Errno {
    pub fn all() -> impl Iterator<Item = Self> {
        ERRNO_TABLE.iter().map(|row| row.0)
    }

    pub fn from_code(code: &str) -> Option<Self> {
        Self::all().find(|errno| errno.code() == code)
    }

    pub fn code(self) -> &'static str {
        ERRNO_TABLE[self as usize].1
    }

    /// Node's `error.errno` on Linux.
    pub fn number(self) -> i32 {
        -ERRNO_TABLE[self as usize].2
    }

    /// Whether Node's `spawn` throws it at once, without naming the program, and does not report it later.
    pub fn is_thrown_by_spawn(self) -> bool {
        ![Self::Access, Self::Again, Self::TooManyFiles, Self::TableOverflow, Self::NoEntry].contains(&self)
    }

    pub fn description(self) -> &'static str {
        ERRNO_TABLE[self as usize].3
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code(), self.description())
    }
}

impl std::error::Error for Errno {}
