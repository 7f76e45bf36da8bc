//! The objects and questions that later releases of rdma-core have added, and address handles.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use gin_nic::verbs::sys::*;
use libc::{EBUSY, EINVAL, ENODATA, EOPNOTSUPP};

use crate::rig::memory::{ALL_ACCESS, Buffer, Memory};
use crate::rig::pair::path_to;
use crate::rig::request::{read, write};
use crate::rig::{Rig, call, errno, function};

/// The adapter's function, of a type that the headers of this build may not declare.
macro_rules! newer {
    ($name:ident: $type:ty) => {
        function(stringify!($name), || -> $type { unreachable!() })
    };
}

#[test]
fn the_extended_query_fills_as_much_as_the_callers_struct_has() {
    let rig = Rig::new();
    const WORDS: usize = size_of::<ibv_device_attr_ex>() / 8;
    let query = |words: usize| {
        let mut room = [u64::MAX; WORDS + 3];
        let query = rig.extended().query_device_ex.unwrap();
        // SAFETY: the device is open, and the array is longer than the struct and than it is said to be.
        unsafe {
            assert_eq!(query(rig.context, null_mut(), room.as_mut_ptr().cast(), words * 8), 0);
            (room.as_ptr().cast::<ibv_device_attr_ex>().read(), room)
        }
    };
    let (older, room) = query(WORDS - 2);
    assert_eq!((older.orig_attr.phys_port_cnt, &room[WORDS - 2..]), (1, &[u64::MAX; 5][..]));
    let (newer, room) = query(WORDS + 2);
    assert_eq!((newer.phys_port_cnt_ex, &room[WORDS..]), (1, &[0, 0, u64::MAX][..]));
}

#[test]
fn the_ports_speed_is_that_of_its_lanes() {
    let rig = Rig::new();
    let (mut speed, mut port) = (0, ibv_port_attr::default());
    // SAFETY: the device is open, and each answer has its room.
    unsafe {
        let query = newer!(ibv_query_port_speed: extern "C" fn(_, u32, *mut u64) -> c_int);
        assert_eq!([2, 1].map(|number| query(rig.context, number, &mut speed)), [EINVAL, 0]);
        let old_query = rig.extended().context.ops._compat_query_port.unwrap();
        assert_eq!(old_query(rig.context, 1, (&raw mut port).cast()), 0);
    }
    // The codes of four lanes, and of 25 Gb/s.
    assert_eq!((port.active_width, port.active_speed, speed), (2, 32, 4 * 250));
}

#[test]
fn probing_for_the_most_inline_data_is_no_finding() {
    let rig = Rig::new();
    let with = |bytes| rig.try_qp(|init| init.cap.max_inline_data = bytes).err();
    assert_eq!([1024, 512].map(with), [Some(EINVAL), None]);
}

#[test]
fn a_parent_domain_shares_its_protection_domains_keys_and_holds_its_parts() {
    let rig = Rig::new();
    let table = rig.extended();
    let parent_of = |pd, td| {
        let mut init = ibv_parent_domain_init_attr { pd, td, ..Default::default() };
        // SAFETY: the device is open.
        let parent = unsafe { table.alloc_parent_domain.unwrap()(rig.context, &mut init) };
        rig.keep(parent, "ibv_dealloc_pd")
    };
    assert_eq!(parent_of(null_mut(), null_mut()), Err(EINVAL));
    rig.finds(&["ibv_alloc_parent_domain", "null"]);
    // SAFETY: the device is open.
    let td = unsafe { table.alloc_td.unwrap()(rig.context, &mut Default::default()) };
    // SAFETY: nothing else uses it.
    let dealloc_td = || unsafe { table.dealloc_td.unwrap()(td) };
    let (parent, buffer) = (parent_of(rig.pd, td).unwrap(), rig.buffer(1));
    let qp = rig.try_qp_ex(|init| init.pd = parent).unwrap();
    rig.peer_of(qp).succeeds(write(&[buffer], buffer));
    let in_domain = |pd| {
        rig.try_cq_ex(|init| (init.comp_mask, init.parent_domain) = (IBV_CQ_INIT_ATTR_MASK_PD, pd))
    };
    assert_eq!(in_domain(rig.pd).err(), Some(EINVAL));
    rig.finds(&["ibv_create_cq_ex", "parent domain"]);
    let cq = in_domain(parent).unwrap();
    assert_eq!([rig.destroy(parent), rig.destroy(qp.raw), rig.destroy(parent)], [EBUSY, 0, EBUSY]);
    assert_eq!([rig.destroy(cq.0), dealloc_td(), rig.destroy(parent)], [0, EBUSY, 0]);
    assert_eq!(dealloc_td(), 0);

    let pd = rig.domain();
    let parent = parent_of(pd, null_mut()).unwrap();
    assert_eq!([rig.destroy(pd), rig.destroy(parent), rig.destroy(pd)], [EBUSY, 0, 0]);
}

#[test]
fn an_address_handle_is_checked_and_holds_its_domain() {
    let rig = Rig::new();
    let make = |mut address| {
        // SAFETY: the rig keeps the domain.
        rig.keep(unsafe { call!(ibv_create_ah(rig.pd, &mut address)) }, "ibv_destroy_ah")
    };
    let address = path_to(0).ah_attr;
    assert_eq!(make(ibv_ah_attr { port_num: 2, ..address }), Err(EINVAL));
    rig.finds(&["ibv_create_ah", "port 2"]);
    let ah = make(address).unwrap();
    assert_eq!([rig.destroy(rig.pd), rig.destroy(ah), rig.destroy(rig.pd)], [EBUSY, 0, 0]);
}

#[test]
fn an_object_of_another_kind_or_a_destroyed_one_is_a_finding() {
    let rig = Rig::new();
    assert_eq!(rig.try_qp(|init| init.srq = init.send_cq.cast()).err(), Some(EINVAL));
    rig.finds(&["ibv_create_qp", "shared receive queue does not exist"]);
    let destroyed = rig.try_qp(|init| assert_eq!(rig.destroy(init.recv_cq), 0));
    assert_eq!(destroyed.err(), Some(EINVAL));
    rig.finds(&["ibv_create_qp", "for receives does not exist"]);
}

#[test]
fn the_objects_of_two_contexts_do_not_mix() {
    let rig = Rig::new();
    // SAFETY: the rig keeps the device and all that is made here.
    let (cq, pd, channel) = unsafe {
        let other =
            rig.keep(call!(ibv_open_device((*rig.context).device)), "ibv_close_device").unwrap();
        (
            rig.keep(call!(ibv_create_cq(other, 1, null_mut(), null_mut(), 0)), "ibv_destroy_cq")
                .unwrap(),
            rig.keep(call!(ibv_alloc_pd(other)), "ibv_dealloc_pd").unwrap(),
            rig.keep(call!(ibv_create_comp_channel(other)), "ibv_destroy_comp_channel").unwrap(),
        )
    };
    let errors = [
        rig.try_qp(|init| init.send_cq = cq).err(),
        rig.try_qp_ex(|init| init.pd = pd).err(),
        rig.try_cq_ex(|init| init.channel = channel).err(),
    ];
    assert_eq!(errors, [Some(EINVAL); 3]);
    for what in ["for sends", "protection domain", "channel"] {
        rig.finds(&[&format!("{what} belongs to another context")]);
    }
}

#[test]
fn a_buffer_can_be_registered_in_part_and_not_beyond() {
    let rig = Rig::new();
    let (qp, mut handle) = (rig.pair().0, null_mut::<c_void>());
    // SAFETY: the types are the manual's, the rig keeps the domain, and the buffer is freed last.
    unsafe {
        let start = newer!(ibv_alloc_buf: extern "C" fn(_, usize, *mut _) -> *mut u8)(
            rig.pd,
            100,
            &mut handle,
        );
        assert_eq!(start as usize % 4096, 0);
        let register = |pd: *mut ibv_pd, offset, bytes: usize| {
            let register = newer!(ibv_reg_buf_mr: extern "C" fn(_, _, _, _, u32) -> *mut ibv_mr);
            let mr = register(pd, handle, start.wrapping_offset(offset), bytes, ALL_ACCESS);
            rig.keep(mr, "ibv_dereg_mr")
        };
        for (pd, offset, bytes) in [(rig.pd, -1, 2), (rig.pd, 1, 100), (rig.domain(), 0, 1)] {
            assert_eq!(register(pd, offset, bytes), Err(EINVAL));
            rig.finds(&["ibv_reg_buf_mr", "the buffer"]);
        }
        let (mr, from) = (register(rig.pd, 97, 3).unwrap(), rig.holding(b"abc"));
        let to = Buffer { address: start as u64 + 97, rkey: (*mr).rkey, ..from };
        qp.succeeds(write(&[from], to));
        assert_eq!((start.add(97).cast::<[u8; 3]>().read(), rig.destroy(mr)), (*b"abc", 0));
        let export = newer!(ibv_export_buf_dmabuf_fd: extern "C" fn(*mut c_void) -> c_int);
        assert_eq!((export(handle), errno()), (-1, ENODATA));
        newer!(ibv_free_buf: extern "C" fn(*mut c_void))(handle);
    }
    assert!(!(gin_nic::verbs::gin_tests_verbs.owns)(handle as usize));
}

#[test]
fn the_extended_registration_takes_an_address_and_an_iova() {
    const IOVA: u64 = 1;
    const ADDRESS: u64 = 2;
    const DESCRIPTOR: u64 = 4;
    const DMA_HANDLE: u64 = 16;
    #[repr(C)]
    struct Registration {
        length: usize,
        access: u32,
        comp_mask: u64,
        iova: u64,
        addr: *mut c_void,
    }
    let rig = Rig::new();
    let (qp, memory) = (rig.pair().0, Memory::new(3));
    memory.set(b"abc");
    let register = |comp_mask| {
        let (addr, access) = (memory.pointer(), ALL_ACCESS);
        let given = Registration { length: 3, access, comp_mask, iova: 0x7000, addr };
        // SAFETY: the type is the manual's, and the memory is never unmapped.
        let register = unsafe { newer!(ibv_reg_mr_ex: extern "C" fn(_, *const _) -> *mut ibv_mr) };
        rig.keep(register(rig.pd, &given), "ibv_dereg_mr")
    };
    for (mask, address) in [(ADDRESS, memory.pointer() as u64), (ADDRESS | IOVA, 0x7000)] {
        // SAFETY: it has just been made.
        let (rkey, into) = (unsafe { *register(mask).unwrap() }.rkey, rig.buffer(3));
        qp.succeeds(read(Buffer { address, rkey, ..into }, &[into]));
        assert_eq!(into.get(), b"abc");
    }
    assert_eq!(register(ADDRESS | DMA_HANDLE), Err(EOPNOTSUPP));
    for mask in [IOVA, ADDRESS | DESCRIPTOR] {
        assert_eq!(register(mask), Err(EINVAL));
        rig.finds(&["ibv_reg_mr_ex", "comp_mask"]);
    }
}
