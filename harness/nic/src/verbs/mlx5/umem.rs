//! Memory that the program has given the adapter for its queues.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use crate::core::Memory;

pub struct Umem {
    pub start: u64,
    pub bytes: u64,
    pub memory: Arc<dyn Memory>,
}

/// A checked part of a [`Umem`], which it keeps registered.
#[derive(Clone)]
pub struct Place {
    pub umem: Arc<Umem>,
    pub address: u64,
}

/// Bytes to be read from one kind of memory, and what comes of that.
pub struct Fetch<'a> {
    pub memory: Arc<dyn Memory>,
    pub parts: Vec<(u64, &'a mut [u8])>,
    pub outcome: &'a mut Result<()>,
}

/// One copy from a GPU costs as much as many, so all that lies in one kind of memory goes together.
///
/// # Safety
/// Each part must lie in a umem of its memory.
pub unsafe fn fetch_all(mut fetches: Vec<Fetch>) {
    while let Some(memory) = fetches.first().map(|fetch| fetch.memory.clone()) {
        let mut together: Vec<_> =
            fetches.extract_if(.., |fetch| Arc::ptr_eq(&fetch.memory, &memory)).collect();
        let mut parts: Vec<_> = together.iter_mut().flat_map(|it| it.parts.drain(..)).collect();
        // SAFETY: the caller's promise.
        if let Err(error) = unsafe { memory.read_many(&mut parts) } {
            together.into_iter().for_each(|fetch| *fetch.outcome = Err(anyhow!("{error:#}")));
        }
    }
}
