//! GPU memory that the NIC reaches through another process.
//!
//! A program's `cudaMemcpy` or `cudaFree` holds a lock until its kernels end. Any copy that the same
//! process makes to or from `cudaMalloc`'s memory waits for that lock, in whichever context it is made.
//! GDAKI's queues are such memory, and the kernels are waiting for the NIC to serve them.

pub mod protocol;

use std::io::BufReader;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow};
use gin_device::{Copier, Driver, IpcHandle};
use gin_nic::core::{Atomic, Memory};
use gin_nic::verbs::preload;
use parking_lot::Mutex;
use serde_bytes::ByteBuf;

use self::protocol::{Answer, Extent, Patch, Request, receive, send};

/// The first argument that makes a GPU's worker a copy server. The GPU's index follows.
pub const ARGUMENT: &str = "--copy-server";

/// Serves the program at the other end of standard input, until it ends.
pub fn serve_standard_input(driver: Arc<dyn Driver>) -> Result<()> {
    serve(std::io::stdin().as_fd().try_clone_to_owned()?.into(), driver)
}

pub fn serve(socket: UnixStream, driver: Arc<dyn Driver>) -> Result<()> {
    let (copier, mut requests) = (Copier::new(driver.clone())?, BufReader::new(&socket));
    while let Some(request) = receive(&mut requests)? {
        // SAFETY: only `Shared` sends requests, and it keeps them inside what it has imported.
        let answer = unsafe { carry_out(request, &*driver, &copier) };
        send(
            &socket,
            &Answer::from(answer.map(ByteBuf::from).map_err(|error| format!("{error:#}"))),
        )?;
    }
    Ok(())
}

/// # Safety
/// The request's addresses must lie in imported allocations.
unsafe fn carry_out(request: Request, driver: &dyn Driver, copier: &Copier) -> Result<Vec<u8>> {
    // SAFETY: the caller's promise.
    unsafe {
        match request {
            Request::Import { handle } => {
                return Ok(driver.import(handle.as_slice().try_into()?)?.to_le_bytes().into());
            }
            Request::Close { address } => driver.close_import(address),
            Request::Write(writes) => {
                writes.iter().try_for_each(|patch| copier.write(patch.address, &patch.data))?;
                copier.settle()?;
            }
            Request::Read(extents) => {
                let mut parts: Vec<_> =
                    extents.iter().map(|extent| vec![0; extent.bytes]).collect();
                let reads = extents
                    .iter()
                    .zip(&mut parts)
                    .map(|(extent, part)| (extent.address, &mut part[..]));
                copier.read_many(&mut Vec::from_iter(reads))?;
                return Ok(parts.concat());
            }
        }
    }
    Ok(Vec::new())
}

/// The program's end of a copy server.
pub struct Client(Mutex<BufReader<UnixStream>>);

impl Client {
    pub fn new(socket: UnixStream) -> Arc<Self> {
        Arc::new(Self(Mutex::new(BufReader::new(socket))))
    }

    /// Starts `worker` as the server of GPU `index`. It ends when this process does.
    pub fn start(worker: &Path, index: usize) -> Result<Arc<Self>> {
        let (ours, theirs) = UnixStream::pair()?;
        Command::new(worker)
            .args([ARGUMENT, &index.to_string()])
            .env_remove(preload::VARIABLE)
            .env_remove(crate::check::probe::INJECTION)
            .stdin(OwnedFd::from(theirs))
            .spawn()
            .with_context(|| format!("cannot start {}", worker.display()))?;
        Ok(Self::new(ours))
    }

    /// The way into the allocation that starts at `start` here.
    pub fn share(self: &Arc<Self>, start: u64, handle: IpcHandle) -> Result<Arc<dyn Memory>> {
        let address = self.ask(&Request::Import { handle: ByteBuf::from(handle) })?;
        let start_there = u64::from_le_bytes(address.as_slice().try_into()?);
        let (client, writes, loss) = (self.clone(), Mutex::default(), OnceLock::new());
        Ok(Arc::new(Shared { client, start, start_there, writes, loss }))
    }

    fn ask(&self, request: &Request) -> Result<Vec<u8>> {
        let mut socket = self.0.lock();
        let answer = send(socket.get_ref(), request).and_then(|()| receive::<Answer>(&mut *socket));
        let answer = answer.and_then(|it| it.context("it has ended"));
        let answer = answer.context("the process that copies for the NIC does not answer")?;
        answer.map(ByteBuf::into_vec).map_err(|error| anyhow!(error))
    }
}

/// One allocation, which the server has mapped.
struct Shared {
    client: Arc<Client>,
    start: u64,
    start_there: u64,
    /// Those that have not been sent.
    writes: Mutex<Vec<Patch>>,
    /// Why some were lost. Several threads settle it, and each of them has to learn of that.
    loss: OnceLock<String>,
}

/// Writes wait to be sent together until they come to this much.
const BATCH_BYTES: usize = 1 << 20;

impl Shared {
    fn there(&self, address: u64) -> u64 {
        address - self.start + self.start_there
    }

    fn flush(&self, writes: &mut Vec<Patch>) -> Result<()> {
        if !writes.is_empty()
            && let Err(error) = self.client.ask(&Request::Write(std::mem::take(writes)))
        {
            self.loss.get_or_init(|| format!("{error:#}"));
        }
        self.loss.get().map_or(Ok(()), |why| Err(anyhow!("{why}")))
    }

    /// Gives what the cell held. Only the NIC changes such cells, so the lock makes it atomic.
    fn change(&self, address: u64, bytes: usize, change: impl Fn(u64) -> u64) -> Result<u64> {
        let (mut writes, address) = (self.writes.lock(), self.there(address));
        self.flush(&mut writes)?;
        let mut word = [0; 8];
        word[..bytes]
            .copy_from_slice(&self.client.ask(&Request::Read(vec![Extent { address, bytes }]))?);
        let old = u64::from_le_bytes(word);
        writes.push(Patch { address, data: change(old).to_le_bytes()[..bytes].into() });
        Ok(old)
    }
}

impl Memory for Shared {
    unsafe fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.read_many(&mut [(address, into)]) }
    }

    unsafe fn read_many(&self, reads: &mut [(u64, &mut [u8])]) -> Result<()> {
        self.settle()?;
        let extents = reads
            .iter()
            .map(|(address, into)| Extent { address: self.there(*address), bytes: into.len() });
        let bytes = self.client.ask(&Request::Read(extents.collect()))?;
        let mut rest = bytes.as_slice();
        reads.iter_mut().try_for_each(|(_, into)| Ok(std::io::Read::read_exact(&mut rest, into)?))
    }

    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        let mut writes = self.writes.lock();
        writes.push(Patch { address: self.there(address), data: from.into() });
        if writes.iter().map(|patch| patch.data.len()).sum::<usize>() >= BATCH_BYTES {
            self.flush(&mut writes)?;
        }
        Ok(())
    }

    unsafe fn add(&self, address: u64, addend: u64) -> Result<()> {
        self.change(address, 8, |old| old.wrapping_add(addend)).map(drop)
    }

    unsafe fn modify(&self, address: u64, atomic: Atomic) -> Result<u64> {
        self.change(address, atomic.bytes(), |old| atomic.applied_to(old))
    }

    fn defers(&self) -> bool {
        true
    }

    fn settle(&self) -> Result<()> {
        self.flush(&mut self.writes.lock())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A server that has ended holds nothing.
        let _ = self.client.ask(&Request::Close { address: self.start_there });
    }
}
