//! GPU memory that the NIC reaches quickly as a rule, and by a way that cannot be blocked when it must.
//!
//! The quick way is a stream of the library's own context. While a thread is in `cudaDeviceSynchronize`,
//! `cudaMemcpy` or `cudaFree`, that stream stands still until the library's kernels end, and they may be
//! waiting for the NIC. The way round is another context or process. Starting those takes about as long
//! as starting a worker, so they are kept for the few host calls that need them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use gin_nic::core::{Atomic, GpuMemory, Memory};
use parking_lot::{Mutex, RwLock};

/// The way round to each region, by the region's start.
type Routes = BTreeMap<u64, Arc<dyn Memory>>;

pub struct Detour {
    direct: Arc<dyn Memory>,
    way_round: GpuMemory,
    /// Of every region that has been registered.
    starts: Mutex<BTreeSet<u64>>,
    /// `None` while the direct way is in use. Every access holds it, so that none is under way at a change.
    routes: RwLock<Option<Routes>>,
}

impl Detour {
    pub fn new(direct: Arc<dyn Memory>, way_round: GpuMemory) -> Arc<Self> {
        Arc::new(Self { direct, way_round, starts: Mutex::default(), routes: RwLock::default() })
    }

    /// What to give the NIC.
    pub fn for_nic(self: &Arc<Self>) -> GpuMemory {
        let detour = self.clone();
        Box::new(move |start| {
            detour.starts.lock().insert(start);
            if let Some(routes) = &mut *detour.routes.write() {
                routes.insert(start, (detour.way_round)(start)?);
            }
            Ok(detour.clone())
        })
    }

    /// Has the NIC go the way round while `call` runs. No kernel may be running before it.
    pub fn during<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        // Finding a way asks the driver, so it cannot wait until the NIC needs one. A region that has
        // been freed has none, and needs none.
        let starts = self.starts.lock().clone();
        let found = starts.into_iter().filter_map(|it| Some((it, (self.way_round)(it).ok()?)));
        let found = found.collect();
        let mut routes = self.routes.write();
        self.direct.settle()?;
        *routes = Some(found);
        drop(routes);
        let result = call();
        *self.routes.write() = None;
        Ok(result)
    }

    fn access<T>(&self, address: u64, access: impl FnOnce(&dyn Memory) -> Result<T>) -> Result<T> {
        let routes = self.routes.read();
        let Some(routes) = &*routes else { return access(&*self.direct) };
        let (_, memory) = routes.range(..=address).next_back().with_context(|| {
            format!("no other context can reach the GPU memory at {address:#x}")
        })?;
        // To the NIC this is one memory, whose writes land in order. The ways round are several.
        access(&**memory).and_then(|result| memory.settle().map(|()| result))
    }
}

impl Memory for Detour {
    unsafe fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        self.access(address, |memory| unsafe { memory.read(address, into) })
    }

    unsafe fn read_many(&self, reads: &mut [(u64, &mut [u8])]) -> Result<()> {
        let routes = self.routes.read();
        if routes.is_none() {
            // SAFETY: the caller's promise.
            return unsafe { self.direct.read_many(reads) };
        }
        drop(routes);
        // SAFETY: the caller's promise.
        reads.iter_mut().try_for_each(|(address, into)| unsafe { self.read(*address, into) })
    }

    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        self.access(address, |memory| unsafe { memory.write(address, from) })
    }

    unsafe fn add(&self, address: u64, addend: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        self.access(address, |memory| unsafe { memory.add(address, addend) })
    }

    unsafe fn modify(&self, address: u64, atomic: Atomic) -> Result<u64> {
        // SAFETY: the caller's promise.
        self.access(address, |memory| unsafe { memory.modify(address, atomic) })
    }

    fn takes_pins(&self) -> bool {
        self.direct.takes_pins()
    }

    /// Pinning could be blocked too, and only saves a copy.
    unsafe fn pin(&self, address: u64, bytes: usize) {
        let routes = self.routes.read();
        if routes.is_none() {
            // SAFETY: the caller's promise.
            unsafe { self.direct.pin(address, bytes) }
        }
    }

    fn unpin(&self, address: u64) {
        self.direct.unpin(address);
    }

    fn defers(&self) -> bool {
        self.direct.defers()
    }

    fn settle(&self) -> Result<()> {
        let routes = self.routes.read();
        if routes.is_some() { Ok(()) } else { self.direct.settle() }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    /// Tells of each write and each settling, under its name.
    struct Told(&'static str, Arc<Mutex<Vec<String>>>);

    impl Memory for Told {
        unsafe fn read(&self, _: u64, _: &mut [u8]) -> Result<()> {
            unreachable!()
        }

        unsafe fn write(&self, address: u64, _: &[u8]) -> Result<()> {
            self.1.lock().push(format!("{} {address}", self.0));
            Ok(())
        }

        unsafe fn add(&self, _: u64, _: u64) -> Result<()> {
            unreachable!()
        }

        unsafe fn modify(&self, _: u64, _: Atomic) -> Result<u64> {
            unreachable!()
        }

        fn settle(&self) -> Result<()> {
            self.1.lock().push(format!("{} settles", self.0));
            Ok(())
        }
    }

    #[test]
    fn the_direct_way_is_settled_first_and_then_left_alone() {
        let told = Arc::new(Mutex::new(Vec::new()));
        let for_ways = told.clone();
        let way_round: GpuMemory = Box::new(move |start| {
            ensure!(start != 50, "it has been freed");
            Ok(Arc::new(Told(if start == 100 { "heap" } else { "queue" }, for_ways.clone())))
        });
        let detour = Detour::new(Arc::new(Told("direct", told.clone())), way_round);
        let register = detour.for_nic();
        let [_, memory] = [50, 100].map(|start| register(start).unwrap());
        // SAFETY: no memory is touched.
        let write = |address| unsafe { memory.write(address, &[]) };
        write(101).unwrap();
        let meanwhile = || {
            register(200).unwrap();
            [199, 200].into_iter().try_for_each(write).and(memory.settle()).unwrap();
            write(50).unwrap_err().to_string()
        };
        assert!(detour.during(meanwhile).unwrap().ends_with("memory at 0x32"));
        write(102).unwrap();
        assert_eq!(
            told.lock().join(", "),
            "direct 101, direct settles, heap 199, heap settles, queue 200, queue settles, direct 102"
        );
    }
}
