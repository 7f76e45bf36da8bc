//! Writing down what a rank queues on its streams: the library's host-side calls, and kernels.

use crate::script::Write;
use crate::target::stream_call::{
    Collective, CollectiveKind, DataType, HostPut, HostSignal, HostWait, Operation, STREAMS,
};
use crate::{Data, Script, Span};

pub(crate) struct Queued {
    pub stream: usize,
    pub work: Work,
}

pub(crate) enum Work {
    Library(Operation),
    Kernel(Script),
}

/// One rank's calls, in the order in which it makes them. They go to stream 0 until
/// [`StreamWork::stream`] names another.
#[derive(Default)]
pub struct StreamWork {
    pub(crate) queued: Vec<Queued>,
    /// Those that no kernel's script tells of.
    pub(crate) writes: Vec<Write>,
    stream: usize,
}

impl StreamWork {
    pub fn stream(&mut self, index: usize) -> &mut Self {
        assert!(index < STREAMS, "a case has {STREAMS} streams");
        self.stream = index;
        self
    }

    /// A call with these arguments exactly.
    pub fn call(&mut self, operation: Operation) {
        assert!(!matches!(operation, Operation::Kernel(_)), "a kernel is queued as a script");
        self.queued.push(Queued { stream: self.stream, work: Work::Library(operation) });
    }

    /// A put of bytes, which raises the default signal.
    pub fn put(&mut self, peer: usize, dst: Span, src: Span) {
        self.call(Operation::Put(HostPut::new(peer, dst, src)));
    }

    pub fn signal(&mut self, peer: usize) {
        self.call(Operation::Signal(HostSignal::of(peer), 0));
    }

    /// Waits for `count` more of the default signal from `peer`.
    pub fn wait(&mut self, peer: usize, count: i32) {
        self.wait_all([HostSignal::of(peer).times(count)]);
    }

    /// One call with several descriptors.
    pub fn wait_all(&mut self, waits: impl IntoIterator<Item = HostWait>) {
        self.call(Operation::Wait(waits.into_iter().collect()));
    }

    /// The calls of `members`, between `ncclGroupStart` and `ncclGroupEnd`.
    pub fn group(&mut self, members: impl FnOnce(&mut Self)) {
        self.call(Operation::GroupStart);
        members(self);
        self.call(Operation::GroupEnd);
    }

    /// A collective on floats, whose count follows from the size of `src` and the count of `ranks`.
    pub fn collective(&mut self, kind: CollectiveKind, dst: Span, src: Span, ranks: usize) {
        let parts = if kind == CollectiveKind::AllToAll { ranks as u64 } else { 1 };
        let (count, src, dst) = (src.bytes / 4 / parts, src.address(), dst.address());
        self.call(Operation::Collective(Collective { kind, src, dst, count }));
    }

    pub fn kernel(&mut self, script: Script) {
        self.queued.push(Queued { stream: self.stream, work: Work::Kernel(script) });
    }

    /// `data` has arrived in `span` once the streams are idle. Only the host checks.
    pub fn expect_afterwards(&mut self, span: Span, data: Data) {
        self.writes.push(Write { span, data, arrives: true });
    }

    pub(crate) fn scripts(&self) -> impl Iterator<Item = &Script> {
        self.queued.iter().filter_map(|queued| match &queued.work {
            Work::Kernel(script) => Some(script),
            Work::Library(_) => None,
        })
    }
}

impl HostPut {
    /// A put of bytes, with the default signal.
    pub fn new(peer: usize, dst: Span, src: Span) -> Self {
        assert_eq!(dst.bytes, src.bytes, "{} and {} differ in length", dst.name, src.name);
        Self {
            src: src.address(),
            count: src.bytes,
            data_type: DataType::INT8,
            window: dst.handle,
            offset: dst.offset,
            signal: HostSignal::of(peer),
            flags: 0,
        }
    }
}
