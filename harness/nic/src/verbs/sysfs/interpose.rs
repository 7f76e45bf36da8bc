//! The functions of the C library that `gin-tests-verbs` stands before, and the way to the real ones.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Those of glibc's versions that a function may have alone, on x86-64 and on Arm. `dlsym` does not
/// find a function that is kept only for programs that were built earlier, such as `__xstat`.
const OLD_VERSIONS: [&CStr; 3] = [c"GLIBC_2.2.5", c"GLIBC_2.4", c"GLIBC_2.17"];

/// The definition of a function that comes after this library's.
pub struct Next {
    name: &'static CStr,
    address: AtomicUsize,
}

impl Next {
    /// `name` ends with a NUL.
    pub const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("no C string") };
        Self { name, address: AtomicUsize::new(0) }
    }

    /// 0 if this C library has no such function.
    #[inline]
    pub fn address(&self) -> usize {
        match self.address.load(Ordering::Relaxed) {
            0 => self.look_up(),
            address => address,
        }
    }

    #[cold]
    fn look_up(&self) -> usize {
        let name = self.name.as_ptr();
        // SAFETY: the names are C strings.
        let of_version = |version: &CStr| unsafe {
            Some(libc::dlvsym(libc::RTLD_NEXT, name, version.as_ptr()) as usize)
                .filter(|it| *it != 0)
        };
        // SAFETY: likewise.
        let usual = || Some(unsafe { libc::dlsym(libc::RTLD_NEXT, name) } as usize);
        // An older glibc's `dlsym` gives the oldest `realpath`, which cannot allocate its result.
        let address = (self.name == c"realpath").then(|| of_version(c"GLIBC_2.3")).flatten();
        let address = address.or_else(|| usual().filter(|it| *it != 0));
        let address =
            address.or_else(|| OLD_VERSIONS.into_iter().find_map(of_version)).unwrap_or(0);
        // SAFETY: it only forgets a failed try, which is none of the program's.
        unsafe { libc::dlerror() };
        self.address.store(address, Ordering::Relaxed);
        address
    }
}

/// What a function returns that this C library lacks, as one before 2.28 lacks `statx`.
pub trait Absent {
    const RESULT: Self;
}

impl Absent for std::ffi::c_int {
    const RESULT: Self = -1;
}

impl Absent for isize {
    const RESULT: Self = -1;
}

impl<T> Absent for *mut T {
    const RESULT: Self = std::ptr::null_mut();
}

impl Absent for () {
    const RESULT: Self = ();
}

pub fn absent<T: Absent>() -> T {
    super::calls::fail(rustix::io::Errno::NOSYS, T::RESULT)
}

/// Exports each of the names with one signature and one body. The body gives the answer, or `None` to
/// have the real function called, with the arguments as the body has left them.
#[doc(hidden)]
#[macro_export]
macro_rules! interpose {
    ($([$($name:ident)+] $arguments:tt -> $result:ty $body:block)+) => {
        $($($crate::interpose!(@one $name $arguments -> $result $body);)+)+
    };
    (@one $name:ident ($($argument:ident: $type:ty),+) -> $result:ty $body:block) => {
        // A thread that is cancelled in the real function unwinds through this one.
        #[unsafe(no_mangle)]
        #[allow(unused_mut, unused_unsafe, clippy::unused_unit)]
        unsafe extern "C-unwind" fn $name($(mut $argument: $type),+) -> $result {
            use $crate::verbs::sysfs::interpose::{Next, absent};
            type Real = Option<unsafe extern "C-unwind" fn($($type),+) -> $result>;
            static NEXT: Next = Next::new(concat!(stringify!($name), "\0"));
            // Later, the loader's lock might be held by a thread that waits for the caller.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static ON_LOAD: extern "C" fn() = {
                extern "C" fn look_up() {
                    NEXT.address();
                }
                look_up
            };
            // SAFETY: the program passes that function's arguments, and the real one takes the same.
            unsafe {
                let answer: Option<$result> = $body;
                answer.unwrap_or_else(|| match ::std::mem::transmute::<usize, Real>(NEXT.address()) {
                    Some(real) => real($($argument),+),
                    None => absent(),
                })
            }
        }
    };
}

/// Defines the functions through which a program sees the entry. Only `gin-tests-verbs` uses it.
///
/// The names with `__` are what `_FORTIFY_SOURCE`, and glibc before 2.33, make of the others. `open`
/// takes its mode as a variable argument, which x86-64 and Arm pass as they do any other.
#[macro_export]
macro_rules! define_sysfs {
    () => {
        mod sysfs {
            use ::std::ffi::{c_char, c_int, c_uint, c_void};

            use $crate::verbs::sysfs::calls::{self, LastLink, likeness};
            use $crate::verbs::sysfs::listing;

            type Text = *const c_char;
            type Out = *mut c_void;

            $crate::interpose! {
                [open open64] (path: Text, flags: c_int, mode: c_uint) -> c_int { calls::open(path, flags) }
                [__open_2 __open64_2] (path: Text, flags: c_int) -> c_int { calls::open(path, flags) }
                [openat openat64] (at: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int { calls::open(path, flags) }
                [__openat_2 __openat64_2] (at: c_int, path: Text, flags: c_int) -> c_int { calls::open(path, flags) }
                [fopen fopen64] (path: Text, mode: Text) -> Out { calls::fopen(path, mode) }

                [realpath] (path: Text, out: *mut c_char) -> *mut c_char { calls::realpath(path, out) }
                [__realpath_chk] (path: Text, out: *mut c_char, room: usize) -> *mut c_char { calls::realpath(path, out) }
                [canonicalize_file_name] (path: Text) -> *mut c_char { calls::realpath(path, ::std::ptr::null_mut()) }
                [readlink] (path: Text, out: *mut c_char, room: usize) -> isize { calls::readlink(path, out, room) }
                [__readlink_chk] (path: Text, out: *mut c_char, room: usize, whole: usize) -> isize { calls::readlink(path, out, room.min(whole)) }
                [readlinkat] (at: c_int, path: Text, out: *mut c_char, room: usize) -> isize { calls::readlink(path, out, room) }

                [opendir] (path: Text) -> Out { listing::open(path) }
                [readdir readdir64] (handle: Out) -> Out { listing::read(handle) }
                [rewinddir] (handle: Out) -> () { listing::rewind(handle) }
                [closedir] (handle: Out) -> c_int { listing::forget(handle); None }

                [stat stat64] (path: Text, out: Out) -> c_int { path = likeness(path, LastLink::Follow); None }
                [lstat lstat64] (path: Text, out: Out) -> c_int { path = likeness(path, LastLink::Keep); None }
                [__xstat __xstat64] (version: c_int, path: Text, out: Out) -> c_int { path = likeness(path, LastLink::Follow); None }
                [__lxstat __lxstat64] (version: c_int, path: Text, out: Out) -> c_int { path = likeness(path, LastLink::Keep); None }
                [fstatat fstatat64] (at: c_int, path: Text, out: Out, flags: c_int) -> c_int { path = likeness(path, LastLink::of_flags(flags)); None }
                [__fxstatat __fxstatat64] (version: c_int, at: c_int, path: Text, out: Out, flags: c_int) -> c_int { path = likeness(path, LastLink::of_flags(flags)); None }
                [statx] (at: c_int, path: Text, flags: c_int, mask: c_uint, out: Out) -> c_int { path = likeness(path, LastLink::of_flags(flags)); None }
                [access eaccess euidaccess] (path: Text, mode: c_int) -> c_int { path = likeness(path, LastLink::Follow); None }
                [faccessat] (at: c_int, path: Text, mode: c_int, flags: c_int) -> c_int { path = likeness(path, LastLink::of_flags(flags)); None }
                [getxattr] (path: Text, name: Text, out: Out, room: usize) -> isize { path = likeness(path, LastLink::Follow); None }
                [lgetxattr] (path: Text, name: Text, out: Out, room: usize) -> isize { path = likeness(path, LastLink::Keep); None }
                [listxattr] (path: Text, out: Out, room: usize) -> isize { path = likeness(path, LastLink::Follow); None }
                [llistxattr] (path: Text, out: Out, room: usize) -> isize { path = likeness(path, LastLink::Keep); None }
            }
        }
    };
}
