//! The NIC's ways into the GPU memory of a program, none of which the program can block.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use anyhow::Result;
use gin_device::{Copier, Driver, IpcHandle};
use gin_softnic::Memory;

use crate::copy_server::Client;

/// An allocation's start, and its handle for other processes.
type Exported = (u64, IpcHandle);

/// What a vendor's driver offers for this.
pub struct Gpus {
    /// The index of the GPU that holds an address.
    pub holding: fn(u64) -> Result<usize>,
    /// Opens a GPU without disturbing the program.
    pub open: fn(usize) -> Result<Arc<dyn Driver>>,
    /// The allocation that holds an address, if it belongs to one of the program's contexts. Windows
    /// belong to none.
    pub export: fn(u64) -> Result<Option<Exported>>,
}

pub(crate) struct ProgramMemory {
    gpus: Gpus,
    /// The executable that can be a copy server.
    worker: PathBuf,
    copiers: HashMap<usize, Arc<dyn Memory>>,
    servers: HashMap<usize, Arc<Client>>,
    /// Regions of one allocation use one way into it, so that their writes stay in order.
    shared: HashMap<u64, Weak<dyn Memory>>,
}

impl ProgramMemory {
    pub fn new(gpus: Gpus, worker: PathBuf) -> Self {
        let (copiers, servers, shared) = Default::default();
        Self { gpus, worker, copiers, servers, shared }
    }

    pub fn holding(&mut self, address: u64) -> Result<Arc<dyn Memory>> {
        let index = (self.gpus.holding)(address)?;
        let Some((start, handle)) = (self.gpus.export)(address)? else {
            return Ok(match self.copiers.entry(index) {
                Entry::Occupied(copier) => copier.get().clone(),
                Entry::Vacant(place) => {
                    place.insert(Arc::new(Copier::new((self.gpus.open)(index)?)?)).clone()
                }
            });
        };
        if let Some(memory) = self.shared.get(&start).and_then(Weak::upgrade) {
            return Ok(memory);
        }
        let server = match self.servers.entry(index) {
            Entry::Occupied(server) => server.into_mut(),
            Entry::Vacant(place) => place.insert(Client::start(&self.worker, index)?),
        };
        let memory = server.share(start, handle)?;
        self.shared.insert(start, Arc::downgrade(&memory));
        Ok(memory)
    }
}
