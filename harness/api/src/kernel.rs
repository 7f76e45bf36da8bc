//! A case's own kernel: the types of its arguments, and calling it from a [`Script`].
//!
//! The kernel is written in a `.cu` file beside the case. [`include_kernels!`](crate::include_kernels)
//! gives a struct for each kernel in it, with a field for each parameter. `docs/writing-a-case.md`
//! has an example.

use anyhow::{Result, ensure};
use gin_kernels::abi::{BarrierKind, Cell, Code, Step};
pub use gin_kernels::abi::{Comparison, Order, Quorum, SignalOp};
pub use gin_kernels::{DeviceCode, Kernel};

use crate::expect::Expect;
use crate::script::OwnKernelCall;
use crate::target::peer_number;
use crate::{Api, Data, Script};
pub use crate::{AtomicOp, Coop, Form, Span, ValueType};

/// Defines a struct of arguments for each kernel in a `.cu` file of this crate's `src`. The crate's
/// build script must call `gin_kernel_build::build`.
#[macro_export]
macro_rules! include_kernels {
    ($file:literal) => {
        include!(concat!(env!("OUT_DIR"), "/", $file, ".rs"));
    };
}

/// The arguments of one kernel.
///
/// # Safety
/// `declare` must declare one [`Argument`] for each of the kernel's parameters, in order.
pub unsafe trait KernelCall {
    const KERNEL: &'static Kernel;

    fn declare(self, script: &mut Script);
}

/// Something that a kernel can take.
pub trait Argument {
    /// Adds the one step that describes it.
    fn declare(self, script: &mut Script);
}

/// A rank of the world that the kernel sends to.
pub struct Peer(pub usize);

/// A span that the kernel overwrites with this rank's pattern for a round.
pub struct Written(pub Span, pub u64);

/// A span, and the data that it holds without this launch bringing it.
pub struct Holds(pub Span, pub Data);

/// A span, and the data that arrives there. It starts as the complement, and the host checks it too.
pub struct Arrives(pub Span, pub Data);

/// A signal or a counter, and the value that it has after the launch.
pub struct Awaited {
    cell: Cell,
    value: u64,
    sender: Option<usize>,
}

/// Lets the kernel say that it is waiting for its requests to complete.
pub struct Completion;

/// One of the devComm's barriers: its kind and its index.
pub struct Barrier(pub BarrierKind, pub usize);

/// A number that the kernel gives: what it is, and its right value.
pub struct Answer(pub &'static str, pub u64);

impl Awaited {
    /// A signal that `sender` raises.
    pub fn from(sender: usize, cell: Cell, value: u64) -> Self {
        Self { cell, value, sender: Some(sender) }
    }

    /// A counter, or a signal that several ranks raise.
    pub fn new(cell: Cell, value: u64) -> Self {
        Self { cell, value, sender: None }
    }
}

impl Argument for Peer {
    fn declare(self, script: &mut Script) {
        script.push(Code::Peer, Step { peer: peer_number(self.0), ..Step::default() });
    }
}

impl Argument for Span {
    fn declare(self, script: &mut Script) {
        script
            .push(Code::Argument, Step { dst: self.place(), bytes: self.bytes, ..Step::default() });
    }
}

impl Argument for Written {
    fn declare(self, script: &mut Script) {
        script.fill(whole_words(self.0, script), self.1);
    }
}

impl Argument for Holds {
    fn declare(self, script: &mut Script) {
        script.verify(whole_words(self.0, script), self.1);
    }
}

impl Argument for Arrives {
    fn declare(self, script: &mut Script) {
        script.expect(whole_words(self.0, script), self.1);
    }
}

impl Argument for Awaited {
    fn declare(self, script: &mut Script) {
        let wait = script.wait(self.cell, self.value).expecting(Expect::Nothing);
        wait.with(|step| step.peer = self.sender.map_or(-1, peer_number));
    }
}

impl Argument for Completion {
    fn declare(self, script: &mut Script) {
        script.flush();
    }
}

impl Argument for Barrier {
    fn declare(self, script: &mut Script) {
        script.barrier(self.0).index(self.1);
    }
}

impl Argument for Answer {
    fn declare(self, script: &mut Script) {
        script.push(Code::Argument, Step::default()).expecting(Expect::Value(self.1)).meaning =
            Some(self.0.into());
    }
}

macro_rules! numbers {
    ($($kind:ty),*) => {
        $(impl Argument for $kind {
            fn declare(self, script: &mut Script) {
                script.push(Code::Argument, Step { value: self as u64, ..Step::default() });
            }
        })*
    };
}
numbers!(bool, u32, u64, Form, Coop, ValueType, AtomicOp, SignalOp, Order, Comparison, Quorum);

/// NVSHMEM's kernels take any bytes.
fn whole_words(span: Span, script: &Script) -> Span {
    let is_whole = span.start().is_multiple_of(8) && span.bytes.is_multiple_of(8);
    assert!(
        is_whole || script.dev_comm.api == Api::Shmem,
        "a kernel writes and checks whole words, and this part of {} is not",
        span.name
    );
    span
}

impl Script {
    /// Makes the current block run a case's own kernel, in place of steps. Other blocks may run the
    /// same kernel with other arguments.
    pub fn kernel<K: KernelCall>(&mut self, arguments: K) -> &mut Self {
        self.kernel_calls.push(OwnKernelCall { block: self.block, kernel: K::KERNEL });
        arguments.declare(self);
        self
    }

    /// The case's own kernel, if the script calls one.
    pub(crate) fn own_kernel(&self) -> Result<Option<&'static Kernel>> {
        let Some(&OwnKernelCall { kernel, .. }) = self.kernel_calls.first() else {
            return Ok(None);
        };
        let is_one_call = |(block, steps): (usize, &Vec<_>)| {
            let calls = self.kernel_calls.iter().filter(|call| call.block == block).count();
            calls <= 1 && steps.len() == calls * kernel.parameters.len()
        };
        ensure!(
            self.kernel_calls.iter().all(|call| call.kernel == kernel)
                && self.blocks.iter().enumerate().all(is_one_call),
            "the case is at fault: a script that calls {} can have no other kernel and no steps, and one call in a block",
            kernel.name
        );
        Ok(Some(kernel))
    }
}
