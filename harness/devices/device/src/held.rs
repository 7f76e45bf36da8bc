//! Memory from a GPU's driver, which goes back to it when dropped.

use std::sync::Arc;

use anyhow::Result;
use gin_api::target::Address;

use crate::{Buffer, Driver};

/// Drivers pack smaller allocations together, and would export them together.
pub(crate) const GRANULE: u64 = 2 << 20;

/// Memory from the driver, and the call that gives it back.
pub(crate) struct Held {
    driver: Arc<dyn Driver>,
    pub address: Address,
    pub bytes: u64,
    release: unsafe fn(&(dyn Driver + 'static), Address),
}

impl Held {
    pub fn device(driver: &Arc<dyn Driver>, bytes: u64) -> Result<Self> {
        let address = driver.allocate(bytes.next_multiple_of(GRANULE))?;
        Ok(Self { driver: driver.clone(), address, bytes, release: <dyn Driver>::free })
    }

    /// Another process's memory, which `address` maps.
    pub fn imported(driver: &Arc<dyn Driver>, address: Address, bytes: u64) -> Self {
        Self { driver: driver.clone(), address, bytes, release: <dyn Driver>::close_import }
    }

    /// Zeroed.
    pub fn pinned(driver: &Arc<dyn Driver>, bytes: u64) -> Result<Self> {
        let address = driver.allocate_pinned(bytes)?;
        // SAFETY: it is host memory of that size, which nothing else knows yet.
        unsafe { (address as *mut u8).write_bytes(0, bytes as usize) };
        Ok(Self { driver: driver.clone(), address, bytes, release: <dyn Driver>::free_pinned })
    }
}

impl Buffer for Held {
    fn address(&self) -> Address {
        self.address
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn key(&self) -> Result<String> {
        Ok(format!("{} {}", self.bytes, hex::encode(self.driver.export(self.address)?)))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: `release` matches how the memory was had, and its users have dropped this.
        unsafe { (self.release)(&*self.driver, self.address) }
    }
}
