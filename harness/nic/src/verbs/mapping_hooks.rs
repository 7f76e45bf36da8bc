//! The C library's functions that can take pages away, as `gin-tests-verbs` stands before them.
//!
//! Each goes straight to the real one until the adapter asks to [`watch`]. They are called from
//! within allocators and before `main`, so nothing here allocates or waits.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use strum::{EnumCount, VariantArray};

#[derive(Clone, Copy, PartialEq, Eq, EnumCount, VariantArray)]
#[repr(C)]
pub enum Call {
    Mmap,
    Munmap,
    Mremap,
    Mprotect,
    Madvise,
    Shmdt,
    /// The C library's allocator unmaps by ways of its own, so it is watched from outside.
    Free,
    Realloc,
    /// Only [`NextAllocator`] calls it.
    Memalign,
}

/// Each function takes at most this many integers or pointers, and returns at most one.
pub type Arguments = [usize; 6];
pub type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
/// Makes the call through the function that it is given, and returns what that returns.
pub type Watcher = unsafe extern "C" fn(Call, Function, &Arguments) -> usize;

static WATCHER: OnceLock<Watcher> = OnceLock::new();

impl Call {
    fn name(self) -> &'static CStr {
        match self {
            Self::Mmap => c"mmap",
            Self::Munmap => c"munmap",
            Self::Mremap => c"mremap",
            Self::Mprotect => c"mprotect",
            Self::Madvise => c"madvise",
            Self::Shmdt => c"shmdt",
            Self::Free => c"free",
            Self::Realloc => c"realloc",
            Self::Memalign => c"memalign",
        }
    }

    /// The function that the program would have had. `None` for a `free` within the search for `free`.
    fn next(self) -> Option<Function> {
        static FOUND: [AtomicUsize; Call::COUNT] = [const { AtomicUsize::new(0) }; _];
        static IS_SEEKING_FREE: AtomicBool = AtomicBool::new(false);
        let found = &FOUND[self as usize];
        if found.load(Relaxed) == 0 && !(self == Self::Free && IS_SEEKING_FREE.swap(true, Relaxed))
        {
            // SAFETY: the name is a C string.
            let function = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name().as_ptr()) };
            found.store(function as usize, Relaxed);
        }
        // SAFETY: it is 0 or a function, and C's conventions let that ignore further arguments.
        unsafe { std::mem::transmute::<usize, Option<Function>>(found.load(Relaxed)) }
    }

    /// # Safety
    /// `arguments` must begin with valid arguments of the function.
    #[inline]
    pub unsafe fn make(self, arguments: Arguments) -> usize {
        let Some(next) = self.next() else { return 0 };
        let [a, b, c, d, e, f] = arguments;
        // SAFETY: the caller's promise.
        unsafe {
            match WATCHER.get() {
                Some(watcher) => watcher(self, next, &arguments),
                None => next(a, b, c, d, e, f),
            }
        }
    }
}

/// Runs at loading. Later the search would wipe out an error that `dlerror` has yet to tell.
pub extern "C" fn find_all() {
    Call::VARIANTS.iter().for_each(|call| _ = call.next());
}

pub fn set_watcher(watcher: Watcher) {
    WATCHER.get_or_init(|| watcher);
}

/// Has `watcher` make every call from now on. The hooks may be in another file than the adapter.
pub fn watch(watcher: Watcher) {
    set_watcher(watcher);
    // SAFETY: the name is a C string, and only `define_mapping_hooks` defines it.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"gin_tests_watch_mappings".as_ptr());
        let set: Option<extern "C" fn(Watcher)> = std::mem::transmute(found);
        set.inspect(|set| set(watcher));
    }
}

/// The allocator of the library that has the hooks. Its calls of `free` are bound to its own hook,
/// and so to the next allocator, while `malloc` may be one that the program has brought.
pub struct NextAllocator;

// SAFETY: both functions are of the same allocator, and `memalign` keeps to the layout.
unsafe impl GlobalAlloc for NextAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let alignment = layout.align().max(size_of::<usize>());
        // SAFETY: the alignment is a power of two.
        let allocate = |next: Function| unsafe { next(alignment, layout.size(), 0, 0, 0, 0) };
        Call::Memalign.next().map_or(0, allocate) as *mut u8
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller has the block from `alloc`.
        Call::Free.next().inspect(|next| _ = unsafe { next(block as usize, 0, 0, 0, 0, 0) });
    }
}

/// Defines the hooks. A library that uses it also needs [`NextAllocator`].
#[macro_export]
macro_rules! define_mapping_hooks {
    () => {
        $crate::define_mapping_hooks! {
            mmap: Mmap, mmap64: Mmap, munmap: Munmap, mremap: Mremap, mprotect: Mprotect,
            madvise: Madvise, shmdt: Shmdt, free: Free, realloc: Realloc
        }

        #[unsafe(no_mangle)]
        extern "C" fn gin_tests_watch_mappings(watcher: $crate::verbs::mapping_hooks::Watcher) {
            $crate::verbs::mapping_hooks::set_watcher(watcher);
        }

        #[used]
        #[unsafe(link_section = ".init_array")]
        static FIND_HOOKED: extern "C" fn() = $crate::verbs::mapping_hooks::find_all;
    };
    ($($name:ident: $call:ident),+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
            // SAFETY: the program passes that function's arguments, and the rest are ignored.
            unsafe { $crate::verbs::mapping_hooks::Call::$call.make([a, b, c, d, e, f]) }
        }
    )+};
}
