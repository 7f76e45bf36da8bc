//! The ways in which the suite makes the system under test misbehave.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumMessage, EnumString, VariantArray, VariantNames};

/// A defect that `--fault` plants. Cases never learn that one is active.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumMessage,
    EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    /// A put or a get is one byte short.
    DropTail,
    /// A put or a get is one byte long.
    Overrun,
    /// A put or a get lands one byte off.
    ShiftOffset,
    /// A put or a get has one wrong bit.
    FlipBit,
    /// Traffic goes to the next rank instead.
    WrongPeer,
    /// Signals are lost.
    DropSignal,
    /// Signals are applied twice.
    DoubleSignal,
    /// An addend loses its upper half.
    NarrowAddend,
    /// A signal overtakes its own put.
    SignalBeforeData,
    /// A strong signal overtakes earlier puts.
    StrongAsWeak,
    /// A request is complete before its source was read or its get has landed.
    EarlyFlush,
    /// A registration is never freed.
    LeakWindow,
    /// All contexts share their cells.
    ContextAlias,
    /// An inline value loses its upper half.
    TruncateInline,
    /// A counter is raised before the source was read.
    EarlyCounter,
    /// A signal's id keeps 16 bits.
    ShortSignalId,
    /// A counter's id keeps 16 bits.
    ShortCounterId,
    /// Waits return at once.
    NoopWait,
    /// Barriers return at once.
    NoopBarrier,
    /// Barriers ignore their fence.
    NoopFence,
    /// Resets do nothing.
    NoopReset,
    /// Raising or following a shadow leaves it as it was.
    StuckShadow,
    /// Reads and waits use all 64 bits.
    IgnoreBits,
    /// A timed wait that gives up reports success.
    HideTimeout,
    /// A call writes past the descriptor that it was lent.
    SpillDescriptor,
    /// A pointer into a local peer's window is 8 bytes off.
    SkewPointer,
    /// A symmetric pointer moves in bytes, not elements.
    ByteSymPtr,
    /// A new devComm inherits the last one's cells.
    StaleCells,
    /// An oversized pool is not clamped, and cannot be had.
    UnclampedPool,
    /// Bad requirements and empty windows are accepted.
    AcceptAnything,
    /// The host miscounts the nodes.
    WrongTeams,
    /// A request that fails in the NIC counts as complete.
    SwallowError,
    /// An atomic leaves its cell as it was.
    LoseAtomic,
    /// A fetching atomic gives the cell's new value.
    FetchNew,
    /// A warp's scalar gets are answered in reverse.
    SwapReplies,
    /// A warp's scalar gets never share a transfer.
    NeverCombine,
    /// NVSHMEM's fence orders nothing.
    NoopOrder,
    /// NVSHMEM's quiet returns at once.
    NoopQuiet,
    /// A global exit reaches only the rank that asked for it.
    LocalExit,
    /// The heap gives blocks of a class too small.
    HeapOverlap,
    /// Freeing a block of the heap does nothing.
    HeapLeak,
    /// The heap's blocks are 4 bytes off.
    HeapMisalign,
    /// The last rank's worker stops when it is about to move data.
    Hang,
    /// The last rank's worker dies by SIGSEGV when it is about to move data.
    Crash,
    /// ginForceEnable is ignored.
    IgnoreForceEnable,
    /// Puts in a traffic class lose their data.
    ClassLosesData,
    /// A devComm is connected to none of the peers in its array.
    IgnorePeerArray,
    /// A connection along a rail, or at a stride, leaves out every other rank.
    DoubleStride,
    /// A devComm that names its backend gets another.
    WrongBackend,
    /// A process gets no more devComms once it has destroyed five communicators.
    SpendCommunicators,
    /// A cooperative call does not wait for all its threads before it acts.
    LostEntrySync,
    /// A cooperative call lets its other threads go before it has acted.
    LostExitSync,
    /// A barrier lets its other threads go before the peers have arrived.
    LostBarrierSync,
    /// A wait or a read of a signal is no acquire, so a block keeps stale data in its cache.
    RelaxedWait,
    /// An offset into a window keeps 32 bits.
    NarrowOffset,
    /// A host-side put does not wait for the kernel before it on its stream.
    HostPutEarly,
    /// A host-side put reads its source after the next kernel on its stream.
    HostPutLate,
    /// A host-side wait holds nothing back.
    HostNoopWait,
    /// A host-side wait heeds only its first descriptor.
    HostFirstWait,
    /// A host-side put takes its count for bytes, whatever its data type.
    HostCountsBytes,
    /// All host-side contexts and signal indices share one signal.
    HostSharedSignal,
    /// Consecutive host-side puts are carried out last first.
    HostReversed,
    /// A host-side put of no elements raises no signal.
    HostSilentEmpty,
    /// A graph does nothing after its first launch.
    IdleReplay,
    /// A graph's host-side waits hold nothing back after its first launch.
    ReplayNoWait,
    /// A set-up call during a capture fails with an internal error.
    BreakCapture,
    /// A split ignores the order that it is asked for.
    SplitKeepsOrder,
    /// A non-blocking communicator says that a devComm is ready before it is.
    EarlyReady,
    /// An abort leaves kernels waiting.
    IgnoreAbort,
    /// A devComm in a group reads its requirements when the group ends.
    LateRequirements,
    /// A devComm has the library's version, whatever was asked for.
    WrongVersion,
    /// A devComm that asks for no GIN gets a context.
    GinForAll,
    /// A devComm's context count ignores NCCL_GIN_NCONNECTIONS.
    UnroundedContexts,
    /// A devComm makes as many queue pairs as NCCL_IB_QPS_PER_CONNECTION says.
    ExtraQueuePairs,
    /// A window starts at the same offset of its allocation on every rank.
    SameWindowStart,
    /// A window is no larger than it is on any other rank.
    SameWindowSize,
    /// A communicator's first host-side put to each peer does not wait for the kernel before it.
    HostFirstPutEarly,
    /// Of consecutive host-side puts, those after the 256th lose their data.
    HostShortQueue,
    /// Windows hold zeros once a suspended communicator has resumed.
    ResumeClears,
    /// Destroying a communicator never returns.
    HangAtClose,
    /// A warp's scalar gets share a transfer, whatever each lane has asked for.
    AlwaysCombine,
    /// A transfer of no bytes moves one.
    EmptyMovesByte,
    /// A transfer stops at the edge between two parts of the symmetric heap.
    CutAtEdge,
    /// A signal that should be set is added to.
    SetAdds,
    /// A strided transfer ignores the stride of its source.
    UnitStride,
    /// A wait or a test on several words ignores which are left out.
    IgnoreMask,
    /// A wait or a test with a value for each word compares all with the first.
    FirstValue,
    /// A word that equals the value satisfies every comparison.
    LooseCompare,
    /// A wait or a test takes a signed word for an unsigned one.
    UnsignedCompare,
    /// A team's PEs are taken to be consecutive.
    IgnoreTeamStride,
    /// An all-to-all sends the first part to every PE.
    SamePart,
    /// A window ends with its first physical segment.
    FirstSegmentOnly,
    /// Every connection is in the default traffic class.
    IgnoreClass,
    /// Every devComm makes a queue pair to each rank, on its rail or not.
    ConnectAll,
}

/// Where a fault is planted, which decides the targets that it works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Site {
    #[strum(to_string = "the soft NIC")]
    SoftNic,
    #[strum(to_string = "the reference")]
    Reference,
    #[strum(to_string = "the worker")]
    Worker,
}

impl Fault {
    pub fn site(self) -> Site {
        use Fault::*;
        match self {
            DropTail | Overrun | ShiftOffset | FlipBit | WrongPeer | DropSignal | DoubleSignal
            | NarrowAddend | SignalBeforeData | StrongAsWeak | EarlyFlush | LeakWindow => {
                Site::SoftNic
            }
            Hang | Crash => Site::Worker,
            _ => Site::Reference,
        }
    }
}

/// A state of the network that a correct library has to cope with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    Healthy,
    /// Nothing is sent until the condition changes.
    Stalled,
    /// New requests to `peer` start late.
    SlowLink { peer: usize, delay: Duration },
    /// New requests fail.
    Broken,
    /// A doorbell says only that its queue pair's record is to be read. A busy adapter falls back to that.
    RecoveringDoorbells,
}
