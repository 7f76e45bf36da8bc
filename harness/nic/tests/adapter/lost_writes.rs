//! Data that the adapter has taken, and that then does not reach memory.

use gin_nic::verbs::sys::*;

use crate::rig::memory::ALL_ACCESS;
use crate::rig::request::{fetch_add, read, send, write};
use crate::rig::{Rig, broken_gpu};

#[test]
fn a_failed_copy_gives_error_completions_at_both_ends() {
    let rig = Rig::new();
    let (host, gpu) =
        (rig.buffer(8), rig.register(rig.pd, *broken_gpu::ALLOCATION, ALL_ACCESS).unwrap());
    for (request, sent, received) in [
        (write(&[host], gpu), IBV_WC_REM_OP_ERR, Some(IBV_WC_WR_FLUSH_ERR)),
        (send(&[host]), IBV_WC_REM_OP_ERR, Some(IBV_WC_LOC_PROT_ERR)),
        (read(host, &[gpu]), IBV_WC_LOC_PROT_ERR, None),
        (fetch_add(host, 1, gpu), IBV_WC_LOC_PROT_ERR, None),
    ] {
        let (qp, peer) = rig.pair();
        peer.receive(1, &[gpu]);
        assert_eq!(qp.status_of(request), sent);
        assert_eq!(qp.state(), IBV_QPS_ERR);
        if let Some(status) = received {
            assert_eq!(peer.received.outcomes(1), [(1, status)]);
        }
        rig.finds(&["may not have reached memory", "the copy failed"]);
    }
}
