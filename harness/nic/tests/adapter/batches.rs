//! Posting with the extended calls, `ibv_wr_*`.

use std::ffi::c_int;
use std::ptr::null_mut;

use gin_nic::verbs::sys::*;
use libc::{EINVAL, ENOMEM, EOPNOTSUPP};

use crate::rig::extended::method;
use crate::rig::memory::{Buffer, pattern};
use crate::rig::pair::Qp;
use crate::rig::request::{immediate_of, write};
use crate::rig::{Rig, call};

fn pair(rig: &Rig) -> (Qp, Qp) {
    let qp = rig.try_qp_ex(|_| {}).unwrap();
    (qp, rig.peer_of(qp))
}

/// Gives what `ibv_wr_complete` says of the requests that `build` makes. They are signalled.
fn batch(qp: Qp, build: impl FnOnce(*mut ibv_qp_ex)) -> c_int {
    let it = qp.builders();
    // SAFETY: the rig keeps the queue pair.
    unsafe {
        method!(it.wr_start());
        (*it).wr_flags = IBV_SEND_SIGNALED;
        build(it);
        method!(it.wr_complete())
    }
}

fn set(it: *mut ibv_qp_ex, data: Buffer) {
    // SAFETY: the rig keeps the queue pair.
    unsafe { method!(it.wr_set_sge(data.lkey, data.address, data.size() as u32)) }
}

fn add_write(it: *mut ibv_qp_ex, id: u64, from: Buffer, to: Buffer) {
    // SAFETY: the rig keeps the queue pair.
    unsafe {
        (*it).wr_id = id;
        method!(it.wr_rdma_write(to.rkey, to.address));
    }
    set(it, from);
}

#[test]
fn each_builder_makes_its_request() {
    let rig = Rig::new();
    let ((qp, peer), data) = (pair(&rig), pattern(1, 40));
    let (from, cell) = (rig.holding(&data), rig.holding(&5u64.to_ne_bytes()));
    let [written, marked, read, sent, sent_marked] = [(); 5].map(|()| rig.buffer(40));
    let [before_adding, before_swapping] = [(); 2].map(|()| rig.buffer(8));
    [&[][..], &[sent], &[sent_marked]].iter().for_each(|into| peer.receive(0, into));
    // SAFETY: the rig keeps the queue pair, and the list lasts for its call.
    let status = batch(qp, |it| unsafe {
        add_write(it, 1, from, written);
        (*it).wr_id = 2;
        method!(it.wr_rdma_write_imm(marked.rkey, marked.address, 7u32.to_be()));
        method!(
            it.wr_set_sge_list(2, [from.part(0, 3).entry(), from.part(3, 37).entry()].as_ptr())
        );
        method!(it.wr_rdma_read(from.rkey, from.address));
        set(it, read);
        method!(it.wr_send());
        set(it, from);
        method!(it.wr_send_imm(8u32.to_be()));
        set(it, from);
        method!(it.wr_atomic_fetch_add(cell.rkey, cell.address, 2));
        set(it, before_adding);
        method!(it.wr_atomic_cmp_swp(cell.rkey, cell.address, 7, 100));
        set(it, before_swapping);
    });
    assert_eq!(status, 0);
    let done = [(); 7].map(|()| qp.sent.next());
    assert_eq!(done.map(|it| (it.wr_id, it.status)), [1, 2, 2, 2, 2, 2, 2].map(|id| (id, 0)));
    let (writes, sends) = ([IBV_WC_RDMA_WRITE; 2], [IBV_WC_SEND; 2]);
    let opcodes = [&writes[..], &[IBV_WC_RDMA_READ], &sends, &[IBV_WC_FETCH_ADD, IBV_WC_COMP_SWAP]];
    assert_eq!(done.map(|it| it.opcode), *opcodes.concat());
    assert_eq!([(); 3].map(|()| immediate_of(&peer.received.next())), [Some(7), None, Some(8)]);
    assert!([written, marked, read, sent, sent_marked].iter().all(|it| it.get() == data));
    assert_eq!([before_adding, before_swapping, cell].map(|it| it.number()), [5, 7, 100]);
}

#[test]
fn inline_data_is_copied_by_its_setter() {
    let rig = Rig::new();
    let ((qp, _), to) = (pair(&rig), rig.buffer(8));
    let mut data = *b"abcd";
    // SAFETY: the rig keeps the queue pair, and the data lasts for each call.
    let status = batch(qp, |it| unsafe {
        method!(it.wr_rdma_write(to.rkey, to.address));
        method!(it.wr_set_inline_data(data.as_mut_ptr().cast(), 4));
        data = *b"ghef";
        let part = |at| ibv_data_buf { addr: data.as_ptr().add(at).cast_mut().cast(), length: 2 };
        method!(it.wr_rdma_write(to.rkey, to.address + 4));
        method!(it.wr_set_inline_data_list(2, [part(2), part(0)].as_ptr()));
        data.fill(0);
    });
    assert_eq!((status, qp.sent.outcomes(2)), (0, vec![(0, IBV_WC_SUCCESS); 2]));
    assert_eq!(to.get(), b"abcdefgh");
}

#[test]
fn nothing_starts_before_the_end_of_a_batch_and_nothing_of_an_aborted_one() {
    let rig = Rig::new();
    let ((qp, _), from, to) = (pair(&rig), rig.holding(b"x"), rig.buffer(1));
    let it = qp.builders();
    // SAFETY: the rig keeps the queue pair.
    unsafe {
        method!(it.wr_start());
        add_write(it, 1, from, to);
        rig.let_the_adapter_run();
        method!(it.wr_abort());
    }
    assert_eq!(batch(qp, |_| {}), 0);
    qp.succeeds(write(&[], to).id(2));
    assert!(to.is_untouched());
}

#[test]
fn one_mistake_fails_the_whole_batch() {
    let rig = Rig::new();
    let ((qp, _), from, to) = (pair(&rig), rig.holding(&[1; 100]), rig.buffer(100));
    let fails = |code, finding: Option<&str>, mistake: &dyn Fn(*mut ibv_qp_ex)| {
        let build = |it| {
            add_write(it, 1, from, to);
            mistake(it);
        };
        assert_eq!(batch(qp, build), code, "{finding:?}");
        finding.iter().for_each(|words| rig.finds(&["ibv_wr_complete", words]));
    };
    fails(ENOMEM, Some("not polled"), &|it| (0..8).for_each(|id| add_write(it, id, from, to)));
    fails(EINVAL, Some("follows no builder"), &|it| set(it, from));
    // SAFETY: the rig keeps the queue pair, and the lists and the data are as long as is said.
    unsafe {
        fails(EINVAL, Some("not been given its data"), &|it| method!(it.wr_send()));
        fails(EINVAL, Some("not been given its data"), &|it| {
            method!(it.wr_send());
            add_write(it, 2, from, to);
        });
        fails(EINVAL, Some("3 list entries"), &|it| {
            method!(it.wr_send());
            method!(it.wr_set_sge_list(3, [from.entry(); 3].as_ptr()));
        });
        fails(ENOMEM, Some("100 inline bytes"), &|it| {
            method!(it.wr_send());
            method!(it.wr_set_inline_data(from.pointer(), 100));
        });
        fails(EINVAL, Some("can be inline"), &|it| {
            method!(it.wr_rdma_read(to.rkey, to.address));
            method!(it.wr_set_inline_data(from.pointer(), 1));
        });
        fails(EOPNOTSUPP, None, &|it| method!(it.wr_local_inv(0)));
        fails(EOPNOTSUPP, None, &|it| method!(it.wr_bind_mw(null_mut(), 0, null_mut())));
        fails(EOPNOTSUPP, None, &|it| method!(it.wr_send_inv(0)));
        fails(EOPNOTSUPP, None, &|it| method!(it.wr_send_tso(null_mut(), 0, 0)));
        fails(EOPNOTSUPP, None, &|it| method!(it.wr_set_ud_addr(null_mut(), 0, 0)));
        fails(EOPNOTSUPP, None, &|it| method!(it.wr_set_xrc_srqn(0)));
    }
    qp.succeeds(write(&[], to).id(9));
    assert!(to.is_untouched());
}

#[test]
fn a_call_outside_a_batch_or_a_batch_within_a_batch_is_a_finding() {
    let rig = Rig::new();
    let qp = pair(&rig).0;
    let it = qp.builders();
    // SAFETY: the rig keeps the queue pair.
    unsafe {
        method!(it.wr_send());
        rig.finds(&["ibv_wr_send", "ibv_wr_start"]);
        assert_eq!(method!(it.wr_complete()), EINVAL);
        rig.finds(&["ibv_wr_complete", "ibv_wr_start"]);
        assert_eq!(batch(qp, |it| method!(it.wr_start())), 0);
        rig.finds(&["has not ended its last ibv_wr_start"]);
    }
}

#[test]
fn the_batches_of_two_threads_do_not_mix() {
    let rig = Rig::new();
    let (qp, buffer) = (pair(&rig).0, rig.buffer(1));
    let it = qp.builders() as usize;
    let (key, address) = (buffer.rkey, buffer.address);
    let post = |id| {
        let it = it as *mut ibv_qp_ex;
        // SAFETY: the rig keeps the queue pair.
        unsafe {
            method!(it.wr_start());
            ((*it).wr_id, (*it).wr_flags) = (id, IBV_SEND_SIGNALED);
            for _ in 0..2 {
                method!(it.wr_rdma_write(key, address));
                std::thread::yield_now();
                method!(it.wr_set_sge_list(0, null_mut()));
            }
            assert_eq!(method!(it.wr_complete()), 0);
        }
    };
    for _ in 0..50 {
        std::thread::scope(|scope| _ = [1, 2].map(|id| scope.spawn(move || post(id))));
        let ids = [(); 4].map(|()| qp.sent.next().wr_id);
        assert!(matches!(ids, [1, 1, 2, 2] | [2, 2, 1, 1]), "{ids:?}");
    }
}

#[test]
fn only_a_queue_pair_that_asks_for_builders_that_exist_has_them() {
    let rig = Rig::new();
    assert!(rig.qp().builders().is_null());
    assert!(
        rig.try_qp_ex(|init| init.comp_mask = IBV_QP_INIT_ATTR_PD).unwrap().builders().is_null()
    );
    let windows = rig.try_qp_ex(|init| init.send_ops_flags = IBV_QP_EX_WITH_BIND_MW.into());
    let datagrams = rig.try_qp_ex(|init| init.qp_type = IBV_QPT_UD);
    let hashed = rig.try_qp_ex(|init| init.comp_mask |= IBV_QP_INIT_ATTR_RX_HASH);
    assert_eq!([windows, datagrams, hashed].map(Result::err), [Some(EOPNOTSUPP); 3]);
    assert_eq!(rig.try_qp_ex(|init| init.pd = null_mut()).err(), Some(EINVAL));
    rig.finds(&["ibv_create_qp_ex", "protection domain is null"]);
}

#[test]
fn mlx5_makes_the_same_queue_pairs() {
    let rig = Rig::new();
    let with = |create_flags| {
        let comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS.into();
        let mut options = mlx5dv_qp_init_attr { comp_mask, create_flags, ..Default::default() };
        let mut init = rig.init_ex();
        // SAFETY: the rig keeps the domain and the completion queues.
        rig.keep_qp(unsafe { call!(mlx5dv_create_qp(rig.context, &mut init, &mut options)) }, &init)
    };
    assert_eq!(with(MLX5DV_QP_CREATE_TUNNEL_OFFLOADS).err(), Some(EOPNOTSUPP));
    let qp = with(MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE).unwrap();
    let (_, from, to) = (rig.peer_of(qp), rig.holding(b"x"), rig.buffer(1));
    assert_eq!(batch(qp, |it| add_write(it, 1, from, to)), 0);
    assert_eq!((qp.sent.outcomes(1), to.get()), (vec![(1, IBV_WC_SUCCESS)], from.get()));
}
