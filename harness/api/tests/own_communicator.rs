//! A case's own communicator is closed after it, unless the case says that it is past use.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_api::engine::{Activity, Engine, Job};
use gin_api::target::{Address, AsyncError, Comm, GinHost, KernelLaunch, Target};
use gin_api::{Backend, Case, CommOptions, Condition, Finding, Placement, Test};
use gin_kernels::DeviceCode;
use gin_kernels::abi::Outcome;

/// A library that can do nothing but open and close communicators.
#[derive(Clone, Default)]
struct Library {
    closed: Rc<Cell<usize>>,
    fails_to_close: bool,
}

impl Target for Library {
    fn connect(&self, _: Arc<dyn Job>, _: &CommOptions) -> Result<Box<dyn Comm>> {
        Ok(Box::new(self.clone()))
    }
    fn device_bytes(&self) -> Result<u64> {
        unreachable!()
    }
    fn time_copy(&self, _: u64) -> Result<Duration> {
        unreachable!()
    }
}

#[rustfmt::skip]
impl Comm for Library {
    fn close(self: Box<Self>) -> Result<()> {
        self.closed.set(self.closed.get() + 1);
        ensure!(!self.fails_to_close, "it does not close");
        Ok(())
    }
    fn gin(&mut self) -> Option<&mut dyn GinHost> { None }
    fn allocate(&mut self, _: u64) -> Result<Address> { unreachable!() }
    fn free(&mut self, _: Address) -> Result<()> { unreachable!() }
    fn read(&self, _: Address, _: u64, _: &mut [u8]) -> Result<()> { unreachable!() }
    fn write(&mut self, _: Address, _: u64, _: &[u8]) -> Result<()> { unreachable!() }
    fn prepare(&mut self, _: Backend, _: &[DeviceCode]) -> Result<()> { unreachable!() }
    unsafe fn launch(&mut self, _: &KernelLaunch) -> Result<Vec<Outcome>> { unreachable!() }
    fn async_error(&self) -> Result<Option<AsyncError>> { unreachable!() }
}

struct Alone;

impl Job for Alone {
    fn placement(&self) -> &Placement {
        &Placement { rank: 0, ranks: 1, node_size: 1, host_stride: 1 }
    }
    fn all_gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        vec![mine.to_vec()]
    }
    fn doing(&self, _: Activity) {}
    fn launching(&self) {}
    fn communicating(&self) {}
    fn compiling(&self, _: usize, _: usize) {}
    fn ask_for_chaos(&self, _: bool) {}
    fn nic_queue_pairs_made(&self) -> usize {
        0
    }
    fn record(&self, _: Finding) {}
    fn nic_registrations(&self) -> usize {
        0
    }
    fn set_nic_condition(&self, _: Condition) {}
}

/// Says whether the worker has to end afterwards.
fn perform(library: &Library, body: fn(&mut Test) -> Result<()>) -> Result<bool> {
    let mut shared = Some(library.connect(Arc::new(Alone), &CommOptions::default())?);
    let mut engine = Engine::new(library, Arc::new(Alone), &mut shared, 0);
    engine.perform(&Case::new("own", "").own_communicator().run(body))?;
    Ok(engine.has_abandoned())
}

#[test]
fn a_healthy_one_is_closed_and_a_failure_to_close_fails_the_case() {
    let library = Library::default();
    assert!(!perform(&library, |_| Ok(())).unwrap());
    assert_eq!(library.closed.get(), 1);
    let error = perform(&Library { fails_to_close: true, ..library }, |_| Ok(())).unwrap_err();
    assert_eq!(error.to_string(), "it does not close");
}

#[test]
fn an_abandoned_one_ends_its_worker_instead() {
    let library = Library::default();
    let abandons = |t: &mut Test| {
        t.abandon();
        Ok(())
    };
    assert!(perform(&library, abandons).unwrap());
    assert_eq!(library.closed.get(), 0);
}
