//! The NCCL environment variables that the reference honours, and the fault planted in it.

use gin_api::Fault;
use gin_kernels::abi::{Defects, HeapDefects};
use gin_softnic::Behaviour;

const DEFAULT_POOL: i32 = 1 << 19;
/// A pool size at or above this is clamped to the default.
const POOL_LIMIT: i64 = 1 << 24;

pub(crate) struct Settings {
    pub fault: Option<Fault>,
    pub spin: bool,
    pub gin_enabled: bool,
    pub cross_nic: bool,
    pub max_contexts: Option<i32>,
    pub signal_pool: i32,
    pub counter_pool: i32,
}

impl Settings {
    pub fn new(Behaviour { fault, spin, .. }: Behaviour) -> Self {
        let number = |name| std::env::var(name).ok().and_then(|text| gin_api::number_in(&text));
        let pool = |name| match number(name) {
            Some(size @ 0..POOL_LIMIT) => size as i32,
            Some(_) if fault == Some(Fault::UnclampedPool) => 0,
            _ => DEFAULT_POOL,
        };
        Self {
            fault,
            spin,
            gin_enabled: number("NCCL_GIN_ENABLE") != Some(0),
            cross_nic: number("NCCL_CROSS_NIC") != Some(0),
            max_contexts: number("NCCL_GIN_NCONTEXTS")
                .and_then(|n| n.try_into().ok())
                .filter(|&n| n > 0),
            signal_pool: pool("NCCL_GIN_SIGNAL_POOL_SIZE"),
            counter_pool: pool("NCCL_GIN_COUNTER_POOL_SIZE"),
        }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }

    pub fn device_defects(&self) -> Defects {
        Defects {
            contextAlias: self.has(Fault::ContextAlias),
            noopWait: self.has(Fault::NoopWait),
            noopBarrier: self.has(Fault::NoopBarrier),
            noopFence: self.has(Fault::NoopFence),
            noopReset: self.has(Fault::NoopReset),
            stuckShadow: self.has(Fault::StuckShadow),
            ignoreBits: self.has(Fault::IgnoreBits),
            hideTimeout: self.has(Fault::HideTimeout),
            spillDescriptor: self.has(Fault::SpillDescriptor),
            skewPointer: self.has(Fault::SkewPointer),
            byteSymPtr: self.has(Fault::ByteSymPtr),
            neverCombine: self.has(Fault::NeverCombine),
            heap: HeapDefects {
                overlap: self.has(Fault::HeapOverlap),
                leak: self.has(Fault::HeapLeak),
                misalign: self.has(Fault::HeapMisalign),
            },
        }
    }
}
