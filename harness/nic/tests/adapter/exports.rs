//! Every function of rdma-core works or refuses, whether it is exported or lies in a device's tables.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int};
use std::mem::offset_of;
use std::ptr::null_mut;

use gin_nic::verbs::refusals::{Answer, REFUSALS, Refusal};
use gin_nic::verbs::sys::*;
use libc::EOPNOTSUPP;

use crate::rig::{Rig, address_of, errno};

const BINDINGS: &str = include_str!(concat!(env!("OUT_DIR"), "/sys.rs"));

fn exported() -> BTreeSet<&'static str> {
    let words = include_str!("../../src/verbs/exports.map").split_whitespace();
    let names = words.filter_map(|word| word.strip_suffix(';')).filter(|name| is_verb(name));
    names.chain(["ibv_query_gid_type"]).collect()
}

fn is_verb(name: &str) -> bool {
    name.contains("ibv_") || name.contains("mlx5dv_")
}

/// The functions that this build's headers declare, each with the type that it returns.
fn declared() -> impl Iterator<Item = (&'static str, Option<String>)> {
    let blocks = BINDINGS.split("extern \"C\" {").skip(1);
    blocks.filter_map(|block| {
        let (_, signature) = block.split_once(';')?.0.split_once("pub fn ")?;
        let result = signature.rsplit_once(')')?.1.replace(' ', "");
        Some((signature.split_once('(')?.0.trim(), result.strip_prefix("->").map(String::from)))
    })
}

fn clear_errno() {
    // SAFETY: each thread has its own.
    unsafe { *libc::__errno_location() = 0 };
}

/// A function that `exports.map` lacked would be the real library's, and be given our handles.
#[test]
fn each_exported_function_is_either_implemented_or_refused() {
    let quoted = include_str!("../../src/verbs/table.rs").split('"').skip(1).step_by(2);
    let mut answered: Vec<_> = quoted.chain(REFUSALS.iter().map(|it| it.name)).collect();
    answered.sort_unstable();
    assert_eq!(answered, Vec::from_iter(exported()));
    assert!(answered.iter().all(|name| address_of(name) != 0));
    assert_eq!(["ibv_open_devic", ""].map(address_of), [0; 2]);
}

#[test]
fn every_function_of_the_headers_is_exported() {
    let names: BTreeSet<_> = declared().map(|(name, _)| name).collect();
    assert!(names.len() > 150, "{names:?}");
    // One is for static linking, and the other is private to rdma-core.
    let known = &exported() | &["ibv_static_providers", "ibv_wr_opcode_str"].into();
    assert_eq!(&names - &known, [].into());
}

#[test]
fn a_refusal_is_of_the_type_that_the_headers_declare() {
    let mut compared = 0;
    for (name, result) in declared() {
        let Some(refusal) = REFUSALS.iter().find(|it| it.name == name) else { continue };
        let allowed: &[Answer] = match result.as_deref() {
            None => &[Answer::Nothing],
            Some(result) if result.starts_with("*const") => &[Answer::Text],
            Some(result) if result.starts_with("*mut") || result == "ibv_rate" => &[Answer::Null],
            Some(_) => &[Answer::Code, Answer::NegatedCode, Answer::MinusOne],
        };
        assert!(allowed.contains(&refusal.answer), "{name} returns {result:?}");
        compared += 1;
    }
    assert!(compared > 80, "{compared}");
}

#[test]
fn every_refusal_fails_as_it_is_declared_to_and_is_no_finding() {
    let rig = Rig::new();
    for &Refusal { name, answer, .. } in REFUSALS {
        clear_errno();
        // SAFETY: a refusal ignores its arguments.
        let result = unsafe {
            std::mem::transmute::<usize, extern "C" fn(*mut ibv_context) -> isize>(address_of(name))
        }(rig.context);
        assert_eq!(errno(), EOPNOTSUPP, "{name}");
        match answer {
            Answer::Null | Answer::Nothing => assert_eq!(result, 0, "{name}"),
            Answer::Code => assert_eq!(result as c_int, EOPNOTSUPP, "{name}"),
            Answer::NegatedCode => assert_eq!(result as c_int, -EOPNOTSUPP, "{name}"),
            Answer::MinusOne => assert_eq!(result as c_int, -1, "{name}"),
            // SAFETY: that answer is a C string.
            Answer::Text => assert!(!unsafe { CStr::from_ptr(result as *const _) }.is_empty()),
        }
    }
}

/// What a function of a table returns when it refuses.
trait Outcome {
    fn is_refusal(&self) -> bool;
}

impl<T> Outcome for *mut T {
    fn is_refusal(&self) -> bool {
        self.is_null() && errno() == EOPNOTSUPP
    }
}

impl Outcome for c_int {
    fn is_refusal(&self) -> bool {
        *self == EOPNOTSUPP
    }
}

#[test]
fn what_the_tables_lack_refuses_as_its_type_requires() {
    let rig = Rig::new();
    let (table, qp) = (rig.extended(), rig.qp());
    let (context, pd, ops) = (rig.context, rig.pd, table.context.ops);
    macro_rules! refuse {
        ($($function:expr => ($($argument:expr),*);)+) => {$(
            clear_errno();
            // SAFETY: a refusal ignores its arguments, but for `post_srq_ops`.
            assert!(unsafe { $function.unwrap()($($argument),*) }.is_refusal(), stringify!($function));
        )+};
    }
    let (mut operation, mut bad) = (ibv_ops_wr::default(), null_mut());
    refuse! {
        ops.alloc_mw => (pd, IBV_MW_TYPE_1);
        ops.bind_mw => (qp.raw, null_mut(), null_mut());
        ops.dealloc_mw => (null_mut());
        table.advise_mr => (pd, 0, 0, null_mut(), 0);
        table.alloc_dm => (context, null_mut());
        table.alloc_null_mr => (pd);
        table.attach_counters_point_flow => (null_mut(), null_mut(), null_mut());
        table.close_xrcd => (null_mut());
        table.create_counters => (context, null_mut());
        table.create_flow_action_esp => (context, null_mut());
        table.create_rwq_ind_table => (context, null_mut());
        table.create_wq => (context, null_mut());
        table.destroy_counters => (null_mut());
        table.destroy_flow_action => (null_mut());
        table.destroy_rwq_ind_table => (null_mut());
        table.destroy_wq => (null_mut());
        table.free_dm => (null_mut());
        table.get_srq_num => (null_mut(), null_mut());
        table.ibv_create_flow => (qp.raw, null_mut());
        table.ibv_destroy_flow => (null_mut());
        table.modify_cq => (qp.sent.0, null_mut());
        table.modify_flow_action_esp => (null_mut(), null_mut());
        table.modify_qp_rate_limit => (qp.raw, null_mut());
        table.modify_wq => (null_mut(), null_mut());
        table.open_qp => (context, null_mut());
        table.open_xrcd => (context, null_mut());
        table.post_srq_ops => (null_mut(), &mut operation, &mut bad);
        table.query_rt_values => (context, null_mut());
        table.read_counters => (null_mut(), null_mut(), 0, 0);
        table.reg_dm_mr => (pd, null_mut(), 0, 0, 0);
    }
    assert_eq!(bad, &raw mut operation);
}

/// Newer members are reached only through exported functions.
#[test]
fn the_extended_table_lacks_no_function_that_the_header_calls() {
    let rig = Rig::new();
    let words = offset_of!(verbs_context, advise_mr)..=offset_of!(verbs_context, close_xrcd);
    let start = std::ptr::from_ref(rig.extended()).cast::<usize>();
    // SAFETY: those members are all pointers.
    let empty = words.step_by(8).filter(|&offset| unsafe { *start.byte_add(offset) } == 0);
    let no_functions = [
        offset_of!(verbs_context, priv_),
        offset_of!(verbs_context, ABI_placeholder2),
        offset_of!(verbs_context, ABI_placeholder1),
    ];
    assert_eq!(Vec::from_iter(empty), no_functions);
}
