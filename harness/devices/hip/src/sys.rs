//! HIP's interface. The bindings were made from HIP 5, so what has changed since is defined again
//! here, and hides theirs.

pub use hip_runtime_sys::*;

/// It was 0 in HIP 5. From ROCm 6 on, `hipIpcOpenMemHandle` refuses any flag but this.
#[expect(non_upper_case_globals, reason = "it has the name that it hides")]
pub const hipIpcMemLazyEnablePeerAccess: u32 = 1;

/// A kind of link, as `hipExtGetLinkTypeAndHopCount` tells it. The bindings lack HSA's header.
pub const HSA_AMD_LINK_INFO_TYPE_XGMI: u32 = 4;
