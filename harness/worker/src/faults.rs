//! The faults that strike a whole worker, on any target and any NIC.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gin_api::kernel::{DeviceCode, Kernel};
use gin_api::stream_call::StreamCall;
use gin_api::target::{Address, Comm, DevCommId, GraphId, Program, Target, WindowHandle};
use gin_api::{Backend, CommOptions, Fault, Job, Log, Reduction, WindowFlags};
use gin_kernels::abi::{Granted, Outcome, PointerKind, Properties, Resources, Team, TeamShape};
use rustix::process::{Resource, Rlimit, setrlimit};

/// A target or a communicator that calls `before_traffic` when it is about to move data.
struct Faulty<T: ?Sized> {
    before_traffic: fn(),
    inner: Box<T>,
}

/// How long the other ranks hold back, so that the last has stopped before their data reaches it.
const HEAD_START: Duration = Duration::from_millis(150);

/// `target` as `fault` leaves it.
pub(crate) fn plant(
    fault: Option<Fault>,
    is_last: bool,
    target: Box<dyn Target>,
) -> Box<dyn Target> {
    let before_traffic: fn() = match (fault, is_last) {
        (Some(Fault::Hang), true) => || strike(libc::SIGSTOP),
        (Some(Fault::Hang), false) => || std::thread::sleep(HEAD_START),
        (Some(Fault::Crash), true) => || strike(libc::SIGSEGV),
        _ => return target,
    };
    Box::new(Faulty { before_traffic, inner: target })
}

fn strike(signal: i32) {
    // A planted crash is not worth a core file.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: the default actions stop or end the process, and run none of its code.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

impl<T: ?Sized> Faulty<T> {
    fn around(&self, inner: Box<dyn Comm>) -> Box<dyn Comm> {
        Box::new(Faulty { before_traffic: self.before_traffic, inner })
    }

    fn before(&self, calls: &[StreamCall]) {
        if calls.iter().any(StreamCall::communicates) {
            (self.before_traffic)();
        }
    }
}

impl Target for Faulty<dyn Target> {
    fn connect(&self, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        self.connect_with(job, &CommOptions::default())
    }

    fn connect_with(&self, job: Arc<dyn Job>, options: &CommOptions) -> Result<Box<dyn Comm>> {
        Ok(self.around(self.inner.connect_with(job, options)?))
    }

    fn device_bytes(&self) -> Result<u64> {
        self.inner.device_bytes()
    }

    fn time_copy(&self, bytes: u64) -> Result<Duration> {
        self.inner.time_copy(bytes)
    }
}

macro_rules! unchanged {
    ($(fn $name:ident($this:ty $(, $argument:ident: $kind:ty)*) -> $result:ty;)*) => {
        $(fn $name(self: $this $(, $argument: $kind)*) -> $result {
            self.inner.$name($($argument),*)
        })*
    };
}

impl Comm for Faulty<dyn Comm> {
    unsafe fn launch(&mut self, dev_comm: DevCommId, program: &Program) -> Result<Vec<Outcome>> {
        if program.communicates() {
            (self.before_traffic)();
        }
        // SAFETY: the caller's promise.
        unsafe { self.inner.launch(dev_comm, program) }
    }

    unsafe fn launch_kernel(
        &mut self,
        dev_comm: DevCommId,
        kernel: &'static Kernel,
        program: &Program,
    ) -> Result<Vec<Outcome>> {
        if program.communicates() {
            (self.before_traffic)();
        }
        // SAFETY: the caller's promise.
        unsafe { self.inner.launch_kernel(dev_comm, kernel, program) }
    }

    unsafe fn reduce_scatter(
        &mut self,
        src: Address,
        dst: Address,
        count: usize,
        op: Reduction,
    ) -> Result<()> {
        (self.before_traffic)();
        // SAFETY: the caller's promise.
        unsafe { self.inner.reduce_scatter(src, dst, count, op) }
    }

    unsafe fn enqueue(&mut self, calls: &[StreamCall]) -> Result<()> {
        self.before(calls);
        // SAFETY: the caller's promise.
        unsafe { self.inner.enqueue(calls) }
    }

    unsafe fn capture(&mut self, calls: &[StreamCall]) -> Result<GraphId> {
        // SAFETY: the caller's promise.
        unsafe { self.inner.capture(calls) }
    }

    unsafe fn launch_graph(&mut self, graph: GraphId, calls: &[StreamCall]) -> Result<()> {
        self.before(calls);
        // SAFETY: the caller's promise.
        unsafe { self.inner.launch_graph(graph, calls) }
    }

    fn split(&mut self, colour: i32, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        self.inner.split(colour, job).map(|inner| self.around(inner))
    }

    unchanged! {
        fn create_dev_comm_in_group(&mut Self, resources: &Resources) -> Result<(DevCommId, Granted)>;
        fn try_dev_comm_of(&mut Self, version: u32, resources: &Resources) -> Result<Option<u32>>;
        fn has_host_puts(&Self) -> Result<bool>;
        fn synchronize(&mut Self) -> Result<Vec<Outcome>>;
        fn destroy_graph(&mut Self, graph: GraphId) -> Result<()>;
        fn set_capturing(&mut Self, on: bool) -> Result<()>;
        fn log(&Self) -> Result<Log>;
        fn abort(&mut Self) -> Result<()>;
        fn properties(&Self) -> Result<Properties>;
        fn team(&Self, team: Team) -> TeamShape;
        fn allocate(&mut Self, bytes: u64) -> Result<Address>;
        fn free(&mut Self, allocation: Address) -> Result<()>;
        fn read(&Self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()>;
        fn write(&mut Self, allocation: Address, offset: u64, from: &[u8]) -> Result<()>;
        fn register(&mut Self, address: Address, bytes: u64, flags: WindowFlags) -> Result<WindowHandle>;
        fn deregister(&mut Self, window: WindowHandle) -> Result<()>;
        fn peer_pointer(&Self, window: WindowHandle, offset: u64, kind: PointerKind, peer: usize) -> Result<Address>;
        fn create_dev_comm(&mut Self, resources: &Resources) -> Result<(DevCommId, Granted)>;
        fn destroy_dev_comm(&mut Self, dev_comm: DevCommId) -> Result<()>;
        fn prepare(&mut Self, backend: Backend, code: &[DeviceCode]) -> Result<()>;
        fn async_error(&Self) -> Result<Option<String>>;
        fn close(Box<Self>) -> Result<()>;
    }
}
