//! The process's adapter, lent to one test at a time so that each finding has one cause.

pub mod broken_gpu;
pub mod extended;
pub mod gpu;
pub mod memory;
pub mod pair;
pub mod request;
pub mod variant;

use std::cell::RefCell;
use std::ffi::{CString, c_int, c_void};
use std::net::Ipv4Addr;
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use gin_nic::core::{Listener, Nic, new_token};
use gin_nic::trace::Recorder;
use gin_nic::verbs::sys::*;
use gin_nic::verbs::{Setup, Subnet, gin_tests_verbs};
use parking_lot::{Mutex, MutexGuard};

/// That of rank 0, the job's only one.
pub const LID: u16 = 1;

static FINDINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Set once the adapter has started.
pub static NIC: OnceLock<Arc<Nic>> = OnceLock::new();

pub static RECORDER: LazyLock<&Recorder> = LazyLock::new(|| {
    let zeros = memory::Memory::new(size_of::<Recorder>());
    // SAFETY: the memory is aligned to a page and never unmapped, and zeros are an empty recorder.
    unsafe { &*zeros.pointer().cast() }
});

static TURN: LazyLock<Mutex<()>> = LazyLock::new(|| {
    gin_nic::trace::install(*RECORDER);
    gin_nic::verbs::install(|| {
        let (address, mut behaviour) = (Ipv4Addr::LOCALHOST.into(), crate::behaviours::chosen());
        let variant::Variant { port, gpu_needs_flush, chaos } =
            variant::Variant::chosen().unwrap_or_default();
        behaviour.chaos |= chaos;
        let nic =
            Nic::new(address, new_token()?, behaviour, |it| FINDINGS.lock().push(it.to_string()));
        NIC.get_or_init(|| nic.clone());
        let subnet = Subnet::of_job(Listener::new(&nic)?, 0, |own| vec![own.into()])?;
        let gpu_memory = Box::new(gpu::holding);
        Ok(Setup { subnet, port, gpu_memory, gpu_needs_flush, spares_host_memory: false })
    });
    Mutex::default()
});

/// 0 if the adapter has no such function.
pub fn address_of(name: &str) -> usize {
    let name = CString::new(name).unwrap();
    // SAFETY: it is a C string.
    unsafe { (gin_tests_verbs.function)(name.as_ptr()) }
}

/// `_declaration` gives the type. It is never called, so the real library is not linked.
///
/// # Safety
/// `F` must be a pointer to a function of that name's type.
pub unsafe fn function<F>(name: &str, _declaration: impl FnOnce() -> F) -> F {
    let address = address_of(name);
    assert_ne!(address, 0, "the adapter lacks {name}");
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&address) }
}

/// Calls the adapter's function with the signature that rdma-core's header declares.
macro_rules! call {
    (@type $argument:expr) => { _ };
    ($name:ident($($argument:expr),*)) => {
        $crate::rig::function(
            stringify!($name),
            || -> unsafe extern "C" fn($(call!(@type $argument)),*) -> _ { gin_nic::verbs::sys::$name },
        )($($argument),*)
    };
}
pub(crate) use call;

pub fn errno() -> c_int {
    std::io::Error::last_os_error().raw_os_error().unwrap()
}

/// The limit only turns a hang into a failure.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}: {:?}", FINDINGS.lock());
        std::thread::sleep(Duration::from_micros(20));
    }
}

/// An open device and a domain. When it goes, it destroys what was made through it, and fails the
/// test if there is a finding that the test has not asked for.
pub struct Rig {
    pub context: *mut ibv_context,
    pub pd: *mut ibv_pd,
    /// With the function that destroys each.
    made: RefCell<Vec<(*mut c_void, &'static str)>>,
    _turn: MutexGuard<'static, ()>,
}

impl Rig {
    pub fn new() -> Self {
        let _turn = TURN.lock();
        FINDINGS.lock().clear();
        let mut rig = Self { context: null_mut(), pd: null_mut(), made: RefCell::default(), _turn };
        // SAFETY: the list has the one device, which outlives the list once it is open.
        let context = unsafe {
            let list = call!(ibv_get_device_list(null_mut()));
            let context = call!(ibv_open_device(*list));
            call!(ibv_free_device_list(list));
            context
        };
        rig.context = rig.keep(context, "ibv_close_device").unwrap();
        rig.pd = rig.domain();
        rig
    }

    pub fn domain(&self) -> *mut ibv_pd {
        // SAFETY: the device is open.
        self.keep(unsafe { call!(ibv_alloc_pd(self.context)) }, "ibv_dealloc_pd").unwrap()
    }

    /// Takes what a function that makes an object has just returned.
    pub fn keep<T>(&self, object: *mut T, destructor: &'static str) -> Result<*mut T, c_int> {
        if object.is_null() {
            return Err(errno());
        }
        self.made.borrow_mut().push((object.cast(), destructor));
        Ok(object)
    }

    /// Leaves it to the test to destroy `object`.
    pub fn forget<T>(&self, object: *mut T) {
        self.made.borrow_mut().retain(|it| it.0 != object.cast());
    }

    /// Unless this fails, the test must not use `object` again.
    pub fn destroy<T>(&self, object: *mut T) -> c_int {
        let mut made = self.made.borrow_mut();
        let index = made.iter().position(|it| it.0 == object.cast()).unwrap();
        type Destructor = unsafe extern "C" fn(*mut c_void) -> c_int;
        // SAFETY: every destructor has this type, and the object is live while it is listed.
        let status =
            unsafe { function(made[index].1, || -> Destructor { unreachable!() })(object.cast()) };
        if status == 0 {
            made.remove(index);
        }
        status
    }

    /// Waits for the next finding, which must have each of `parts`.
    #[track_caller]
    pub fn finds(&self, parts: &[&str]) {
        let finding = wait_for("a finding", || {
            let mut findings = FINDINGS.lock();
            (!findings.is_empty()).then(|| findings.remove(0))
        });
        for part in parts {
            assert!(finding.contains(part), "{part:?} is not in {finding:?}");
        }
    }

    pub fn forget_findings(&self) {
        FINDINGS.lock().clear();
    }

    /// Gives the adapter the chance to do what it must not, by having it do other work.
    pub fn let_the_adapter_run(&self) {
        let (qp, _) = self.pair();
        let buffer = self.buffer(8);
        (0..20).for_each(|_| _ = qp.succeeds(request::read(buffer, &[buffer])));
    }

    /// The next asynchronous event's type and object, once the device's descriptor is readable.
    pub fn event(&self) -> (ibv_event_type, usize) {
        let mut event = ibv_async_event::default();
        // SAFETY: the device is open, and each member of the event's union is a pointer or smaller.
        unsafe {
            let fd = (*self.context).async_fd;
            let mut interest = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
            wait_for("an event", || (libc::poll(&mut interest, 1, 0) == 1).then_some(()));
            assert_eq!(call!(ibv_get_async_event(self.context, &mut event)), 0);
            call!(ibv_ack_async_event(&mut event));
            (event.event_type, event.element.qp as usize)
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let made = self.made.borrow().clone();
        let kept: Vec<_> = made.iter().rev().filter(|it| self.destroy(it.0) != 0).collect();
        if !std::thread::panicking() {
            assert!(kept.is_empty(), "these could not be destroyed: {kept:?}");
            assert_eq!(*FINDINGS.lock(), [""; 0], "there are unexpected findings");
        }
    }
}
