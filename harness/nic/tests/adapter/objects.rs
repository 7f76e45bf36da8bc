//! Asking about the device, and making and destroying its objects.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use gin_nic::verbs::sys::*;
use libc::{EAGAIN, EBUSY, EFAULT, EINVAL, EOPNOTSUPP};

use crate::rig::memory::{ALL_ACCESS, Memory};
use crate::rig::request::write;
use crate::rig::{LID, Rig, call, errno};

fn limits(rig: &Rig) -> ibv_device_attr {
    let mut limits = ibv_device_attr::default();
    // SAFETY: the device is open.
    assert_eq!(unsafe { call!(ibv_query_device(rig.context, &mut limits)) }, 0);
    limits
}

#[test]
fn there_is_one_device_with_one_active_port() {
    let rig = Rig::new();
    let (mut count, mut port, mut gid, mut pkey) =
        (0, ibv_port_attr::default(), ibv_gid::default(), 0);
    // SAFETY: the device is open, the list ends with a null, and each answer has its room.
    unsafe {
        let list = call!(ibv_get_device_list(&mut count));
        assert!(count == 1 && (*list.add(1)).is_null());
        let name = CStr::from_ptr(call!(ibv_get_device_name(*list)));
        assert_eq!(name.to_str(), Ok(gin_nic::verbs::DEVICE_NAME));
        let guid = call!(ibv_get_device_guid(*list));
        call!(ibv_free_device_list(list));
        for (number, status) in [(0, EINVAL), (2, EINVAL), (1, 0)] {
            assert_eq!(call!(ibv_query_port(rig.context, number, (&raw mut port).cast())), status);
        }
        assert_eq!(call!(ibv_query_gid(rig.context, 1, port.gid_tbl_len, &mut gid)), -1);
        assert_eq!(call!(ibv_query_gid(rig.context, 1, 0, &mut gid)), 0);
        assert_eq!(call!(ibv_query_pkey(rig.context, 1, 0, &mut pkey)), 0);
        assert_eq!([gid.global.interface_id, limits(&rig).node_guid], [guid; 2]);
    }
    assert_eq!((port.state, port.lid, pkey), (IBV_PORT_ACTIVE, LID, 0xffff));
    assert_eq!(u32::from(port.link_layer), IBV_LINK_LAYER_INFINIBAND);
    assert_eq!((limits(&rig).phys_port_cnt, limits(&rig).atomic_cap), (1, IBV_ATOMIC_HCA));
}

#[test]
fn queues_may_be_as_large_as_the_device_says_and_no_larger() {
    let rig = Rig::new();
    let ibv_device_attr { max_cqe, max_qp_wr, max_sge, .. } = limits(&rig);
    assert!(rig.try_cq(max_cqe).is_ok());
    for entries in [-1, 0, max_cqe + 1] {
        assert_eq!(rig.try_cq(entries).err(), Some(EINVAL));
        rig.finds(&["ibv_create_cq", &format!("{entries} entries")]);
    }
    type Member = fn(&mut ibv_qp_cap) -> &mut u32;
    let members: [(&str, Member, c_int); 4] = [
        ("max_send_wr", |cap| &mut cap.max_send_wr, max_qp_wr),
        ("max_recv_wr", |cap| &mut cap.max_recv_wr, max_qp_wr),
        ("max_send_sge", |cap| &mut cap.max_send_sge, max_sge),
        ("max_recv_sge", |cap| &mut cap.max_recv_sge, max_sge),
    ];
    for (name, member, most) in members {
        let with = |value: c_int| rig.try_qp(|init| *member(&mut init.cap) = value as u32);
        assert!(*member(&mut with(most).unwrap().cap) >= most as u32);
        assert_eq!(with(most + 1).err(), Some(EINVAL));
        rig.finds(&["ibv_create_qp", name]);
    }
    assert_eq!(rig.try_qp(|init| init.send_cq = null_mut()).err(), Some(EINVAL));
    rig.finds(&["ibv_create_qp", "completion queue"]);
}

#[test]
fn remote_writing_needs_local_writing() {
    let rig = Rig::new();
    for access in [IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_ATOMIC] {
        assert_eq!(rig.register(rig.pd, Memory::new(8), access).err(), Some(EINVAL));
        rig.finds(&["ibv_reg_mr", "local write"]);
    }
    for access in [IBV_ACCESS_REMOTE_READ, ALL_ACCESS | IBV_ACCESS_RELAXED_ORDERING] {
        assert!(rig.register(rig.pd, Memory::new(8), access).is_ok());
    }
}

fn protected(protection: c_int) -> Memory {
    let memory = Memory::new(4096);
    // SAFETY: the mapping is this function's own, and the tests only register it.
    assert_eq!(unsafe { libc::mprotect(memory.pointer(), memory.size(), protection) }, 0);
    memory
}

#[test]
fn memory_must_be_mapped_and_readable() {
    let rig = Rig::new();
    // SAFETY: the domain is live, and nothing is ever mapped in the first page.
    let unmapped = unsafe { call!(ibv_reg_mr(rig.pd, std::ptr::without_provenance_mut(8), 8, 0)) };
    assert_eq!(rig.keep(unmapped, "ibv_dereg_mr"), Err(EFAULT));
    rig.finds(&["ibv_reg_mr", "not all mapped"]);
    assert_eq!(rig.register(rig.pd, protected(libc::PROT_NONE), 0).err(), Some(EFAULT));
    rig.finds(&["ibv_reg_mr", "not all readable"]);
}

#[test]
fn read_only_memory_cannot_be_registered_for_writing() {
    let rig = Rig::new();
    let constant = protected(libc::PROT_READ);
    assert!(rig.register(rig.pd, constant, IBV_ACCESS_REMOTE_READ).is_ok());
    assert_eq!(rig.register(rig.pd, constant, IBV_ACCESS_LOCAL_WRITE).err(), Some(EFAULT));
    rig.finds(&["ibv_reg_mr", "not writable"]);
}

#[test]
fn what_is_in_use_cannot_be_destroyed() {
    let rig = Rig::new();
    let (qp, buffer) = (rig.qp(), rig.buffer(8));
    assert_eq!([qp.sent.0, qp.received.0].map(|cq| rig.destroy(cq)), [EBUSY; 2]);
    assert_eq!([rig.destroy(rig.pd), rig.destroy(buffer.mr)], [EBUSY, 0]);
    assert_eq!([rig.destroy(rig.pd), rig.destroy(qp.raw)], [EBUSY, 0]);
    assert_eq!([rig.destroy(qp.sent.0), rig.destroy(rig.pd)], [0, 0]);
    let pd = rig.domain();
    let region = rig.register(pd, Memory::new(8), 0).unwrap();
    assert_eq!([rig.destroy(pd), rig.destroy(region.mr), rig.destroy(pd)], [EBUSY, 0, 0]);
}

#[test]
fn a_second_destruction_is_a_finding() {
    let rig = Rig::new();
    let mr = rig.buffer(8).mr;
    assert!((gin_nic::verbs::gin_tests_verbs.owns)(mr as usize));
    assert_eq!(rig.destroy(mr), 0);
    assert!(!(gin_nic::verbs::gin_tests_verbs.owns)(mr as usize));
    // SAFETY: this adapter looks a handle up before it destroys it.
    assert_eq!(unsafe { call!(ibv_dereg_mr(mr)) }, EINVAL);
    rig.finds(&["ibv_dereg_mr", "does not exist"]);
}

#[test]
fn no_event_is_given_about_a_queue_pair_that_is_gone() {
    let rig = Rig::new();
    let ((qp, peer), buffer) = (rig.pair(), rig.buffer(8));
    assert_eq!(qp.status_of(write(&[buffer], buffer.moved(1))), IBV_WC_REM_ACCESS_ERR);
    rig.finds(&["out of bounds"]);
    assert_eq!(rig.destroy(peer.raw), 0);
    // SAFETY: the device is open, and so is its descriptor.
    let status = unsafe {
        libc::fcntl((*rig.context).async_fd, libc::F_SETFL, libc::O_NONBLOCK);
        call!(ibv_get_async_event(rig.context, &mut Default::default()))
    };
    assert_eq!((status, errno()), (-1, EAGAIN));
}

#[test]
fn what_is_not_implemented_says_so_and_is_no_finding() {
    let rig = Rig::new();
    for kind in [IBV_QPT_UC, IBV_QPT_UD] {
        assert_eq!(rig.try_qp(|init| init.qp_type = kind).err(), Some(EOPNOTSUPP));
    }
    let on_demand = rig.register(rig.pd, Memory::new(8), IBV_ACCESS_ON_DEMAND);
    assert_eq!(on_demand.err(), Some(EOPNOTSUPP));
    let qp = rig.qp();
    // SAFETY: the rig keeps the queue pair.
    assert_eq!(unsafe { call!(ibv_query_ece(qp.raw, &mut Default::default())) }, EOPNOTSUPP);
}
