//! Pinning arenas for the GPUs that copy to and from them.
//!
//! Pinning can wait for a running kernel, which may be waiting for the engine. So the engine only
//! notes new arenas, and a thread that registers memory pins them. Until then they are slower.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::core::Memory;
use crate::core::arena::Arena;

struct Pinned {
    arena: Arc<Arena>,
    memory: Arc<dyn Memory>,
}

#[derive(Default)]
pub(crate) struct Pins {
    arenas: Mutex<Vec<Weak<Arena>>>,
    pinned: Mutex<Vec<Pinned>>,
}

impl Pins {
    pub fn note(&self, arena: &Arc<Arena>) {
        let mut arenas = self.arenas.lock();
        arenas.retain(|known| known.strong_count() > 0);
        arenas.push(Arc::downgrade(arena));
    }

    pub fn pin_all(&self, memory: &Arc<dyn Memory>) {
        let arenas: Vec<_> = self.arenas.lock().iter().filter_map(Weak::upgrade).collect();
        let mut pinned = self.pinned.lock();
        for arena in arenas {
            if !pinned
                .iter()
                .any(|it| Arc::ptr_eq(&it.arena, &arena) && Arc::ptr_eq(&it.memory, memory))
            {
                let (address, bytes) = arena.pool();
                // SAFETY: a pool is whole pages, and the list keeps it mapped until `drop` unpins it.
                unsafe { memory.pin(address, bytes) };
                pinned.push(Pinned { arena, memory: memory.clone() });
            }
        }
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        for Pinned { arena, memory } in self.pinned.get_mut() {
            let (address, _) = arena.pool();
            memory.unpin(address);
        }
    }
}
