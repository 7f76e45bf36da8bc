//! The NIC's ways into the GPU memory of a program, none of which the program can block.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Weak};

use anyhow::Result;
use gin_device::{Copier, Driver, IpcHandle};
use gin_nic::core::Memory;

use crate::copy_server::Client;

/// An allocation's start, and its handle for other processes.
type Exported = (u64, IpcHandle);

/// What a vendor's driver offers for this.
#[derive(Clone, Copy)]
pub struct Gpus {
    /// The index of the GPU that holds an address.
    pub holding: fn(u64) -> Result<usize>,
    /// Opens a GPU without disturbing the program.
    pub open: fn(usize) -> Result<Arc<dyn Driver>>,
    /// A number for the allocation that holds an address, which no later allocation has.
    pub allocation_id: fn(u64) -> Result<u64>,
    /// The allocation that holds an address, if it belongs to one of the program's contexts. Windows
    /// belong to none.
    pub export: fn(u64) -> Result<Option<Exported>>,
}

/// Starts the copy server of the GPU with that index.
pub type StartServer = Box<dyn Fn(usize) -> Result<Arc<Client>> + Send>;

pub struct ProgramMemory {
    gpus: Gpus,
    start_server: StartServer,
    copiers: HashMap<usize, Arc<dyn Memory>>,
    servers: HashMap<usize, Arc<Client>>,
    /// Regions of one allocation use one way into it, so that their writes stay in order. They are
    /// found by its number, because a freed allocation's address comes again.
    shared: HashMap<u64, Weak<dyn Memory>>,
}

impl ProgramMemory {
    pub fn new(gpus: Gpus, start_server: StartServer) -> Self {
        Self {
            gpus,
            start_server,
            copiers: HashMap::new(),
            servers: HashMap::new(),
            shared: HashMap::new(),
        }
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
        let id = (self.gpus.allocation_id)(address)?;
        if let Some(memory) = self.shared.get(&id).and_then(Weak::upgrade) {
            return Ok(memory);
        }
        let server = match self.servers.entry(index) {
            Entry::Occupied(server) => server.into_mut(),
            Entry::Vacant(place) => place.insert((self.start_server)(index)?),
        };
        let memory = server.share(start, handle)?;
        self.shared.retain(|_, memory| memory.strong_count() > 0);
        self.shared.insert(id, Arc::downgrade(&memory));
        Ok(memory)
    }
}
