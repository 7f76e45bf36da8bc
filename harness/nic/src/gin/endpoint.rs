//! One rank's end of a fully connected group: an adapter with a relaxed queue pair for each rank.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::core::{
    Access, Adapter, Contact, Domain, Key, Listener, Memory, Peer, QueuePair, Ranks, Refused,
    Region, Request, Retries, Span, Terms, Transition, Transport, WorkRequest,
};
use crate::faults::Fault;
use anyhow::{Result, anyhow, ensure};

use crate::gin::Operation;

const DOMAIN: Domain = 0;

pub struct Endpoint {
    adapter: Adapter,
    /// By the rank that each leads to, which is also its number.
    pairs: Vec<Arc<QueuePair>>,
    last_key: AtomicU32,
}

impl Endpoint {
    /// Connects to every listener in `peers`, of which `peers[rank]` is `listener`. Every rank
    /// must call this.
    pub fn connect(listener: &Listener, rank: usize, peers: &[Contact]) -> Result<Self> {
        let adapter = Adapter::start(listener, rank as u32, Some(peers))?;
        let connect = |address| {
            let pair = adapter.create_pair(0, DOMAIN, Transport::Relaxed);
            pair.allow(Access::all());
            let peer = Peer { address, pair: rank as u32 };
            let steps = [
                Transition::Init,
                Transition::ReadyToReceive { peer: Some(peer), terms: Terms::default() },
                Transition::ReadyToSend { psn: 0, retries: Retries::default() },
            ];
            steps
                .into_iter()
                .try_for_each(|step| adapter.change(&pair, step))
                .map(|()| pair.clone())
        };
        // A peer may post as soon as this rank has linked to it, so the queue pairs come first.
        let pairs = (0..peers.len() as u32).map(connect).collect::<Result<_>>()?;
        // Each rank starts at itself. Were the whole network down, all would otherwise fail to reach
        // the first host, and seem to accuse it.
        for peer in (rank..peers.len()).chain(0..rank) {
            let ranks = Ranks { own: rank as u32, peer: peer as u32 };
            adapter.link(ranks.peer, &peers[peer], ranks)?;
        }
        adapter.await_group()?;
        Ok(Self { adapter, pairs, last_key: 0.into() })
    }

    /// Opens `bytes` bytes at `start` to this rank's requests and its peers', at addresses from 0.
    /// Ranks register in the same order, so a region has the same key on each. No key is 0.
    ///
    /// # Safety
    /// As for [`Adapter::register`].
    pub unsafe fn register(&self, start: u64, bytes: u64, memory: Arc<dyn Memory>) -> Key {
        let key = self.last_key.fetch_add(1, Ordering::Relaxed) + 1;
        let region =
            Region { start, bytes, base: 0, access: Access::all(), domain: DOMAIN, memory };
        // SAFETY: the caller's promise.
        unsafe { self.adapter.register(key, region) };
        key
    }

    pub fn deregister(&self, key: Key) {
        self.adapter.deregister(key);
    }

    /// Completes every write that has reached this rank, so that its kernels can see them.
    pub fn settle(&self) -> Result<()> {
        self.adapter.settle()
    }

    /// Queues `operation`. Only strong signals order requests, and only within `context`.
    #[inline]
    pub fn post(&self, peer: usize, context: u64, operation: Operation) -> Request {
        self.post_work(peer, || operation.on_context(context))
    }

    pub(crate) fn copy_of(&self, span: Span) -> Option<Vec<u8>> {
        self.adapter.copy_of(span, DOMAIN)
    }

    #[inline]
    pub(crate) fn post_work(
        &self,
        peer: usize,
        work: impl FnOnce() -> Result<WorkRequest>,
    ) -> Request {
        if self.adapter.nic().behaviour.inert {
            return Request::ignored();
        }
        self.launch(peer, work()).unwrap_or_else(|error| {
            self.adapter.nic().report(Refused::RelaxedRequest { peer }, error);
            Request::refused()
        })
    }

    fn launch(&self, peer: usize, work: Result<WorkRequest>) -> Result<Request> {
        let ranks = self.pairs.len();
        ensure!(peer < ranks, "the group has {ranks} ranks");
        let is_misled = self.adapter.nic().behaviour.fault == Some(Fault::WrongPeer);
        let pair = &self.pairs[(peer + usize::from(is_misled)) % ranks];
        self.adapter.post(pair, work?).map_err(|error| anyhow!(error))
    }
}
