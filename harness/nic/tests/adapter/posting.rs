//! What `ibv_post_send` makes of unusual requests.

use gin_nic::verbs::sys::*;
use libc::EINVAL;

use crate::rig::Rig;
use crate::rig::request::{fetch_add, read, request};

#[test]
fn an_opcode_of_no_reliable_queue_pair_and_an_inline_fetch_are_findings() {
    let rig = Rig::new();
    let (qp, buffer) = (rig.pair().0, rig.buffer(8));
    for (bad, words) in [
        (request(77, &[]), "no opcode 77"),
        (request(IBV_WR_TSO, &[]), "no opcode"),
        (read(buffer, &[buffer]).flag(IBV_SEND_INLINE), "can be inline"),
        (fetch_add(buffer, 1, buffer).flag(IBV_SEND_INLINE), "can be inline"),
    ] {
        assert_eq!(qp.try_post([bad]), Err((EINVAL, 0)));
        rig.finds(&["ibv_post_send", words]);
    }
    // With no list there is nothing to be inline, and ConnectX's driver does not look at the flag.
    qp.succeeds(read(buffer, &[]).flag(IBV_SEND_INLINE));
}

#[test]
fn an_atomic_fills_the_first_8_bytes_of_a_longer_place() {
    let rig = Rig::new();
    let (qp, cell, old) = (rig.pair().0, rig.holding(&5u64.to_ne_bytes()), rig.holding(&[9; 16]));
    qp.succeeds(fetch_add(cell, 1, old));
    assert_eq!((cell.number(), old.part(0, 8).number(), old.part(8, 8).get()), (6, 5, vec![9; 8]));
}
