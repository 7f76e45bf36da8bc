//! Compares each constant and layout of [`sys`] that this crate uses with a current ROCm's headers.
//! Each becomes a `static_assert`, which hipcc compiles.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::mem::offset_of;
use std::path::Path;
use std::process::{Command, Stdio};

use gin_device::{Compiler, Vendor};

use crate::sys;

/// The bindings call `hipGetDeviceProperties` by its plain name, which the runtime keeps for programs
/// of HIP 5. It fills in the old struct, while the header gives both names to newer ones.
const PRELUDE: &str = "
#include <cstddef>
#include <hip/hip_runtime_api.h>
#include <hip/hip_deprecated.h>
#include <hsa/hsa_ext_amd.h>
#undef hipDeviceProp_t
#define hipDeviceProp_t hipDeviceProp_tR0000
static_assert(HIP_VERSION_MAJOR >= 7, \"these headers are older than ROCm 7\");
";

/// Something that the headers must agree with.
struct Claim {
    /// The constant, type or field, as this crate's code spells it.
    name: &'static str,
    /// In C++.
    condition: String,
}

macro_rules! constant {
    ($($path:ident)::+) => {{
        let name = [$(stringify!($path)),+].into_iter().next_back().unwrap();
        Claim { name, condition: format!("{name} == {}", sys::$($path)::+ as i64) }
    }};
}

macro_rules! layout {
    ($type:ident) => {{
        let (name, size, alignment) =
            (stringify!($type), size_of::<sys::$type>(), align_of::<sys::$type>());
        let condition = format!("sizeof({name}) == {size} && alignof({name}) == {alignment}");
        Claim { name, condition }
    }};
}

macro_rules! field {
    ($type:ident.$field:ident) => {{
        let (owner, name) = (stringify!($type), stringify!($field));
        let offset = offset_of!(sys::$type, $field);
        let size = size_of_field(|it: &sys::$type| &it.$field);
        let condition =
            format!("offsetof({owner}, {name}) == {offset} && sizeof({owner}::{name}) == {size}");
        Claim { name, condition }
    }};
}

fn size_of_field<Struct, Field>(_: fn(&Struct) -> &Field) -> usize {
    size_of::<Field>()
}

fn claims() -> Vec<Claim> {
    vec![
        constant!(HSA_AMD_LINK_INFO_TYPE_XGMI),
        constant!(hipDeviceAttribute_t::hipDeviceAttributeWallClockRate),
        constant!(hipDeviceMallocFinegrained),
        constant!(hipError_t::hipSuccess),
        constant!(hipHostMallocCoherent),
        constant!(hipHostMallocMapped),
        constant!(hipHostMallocPortable),
        constant!(hipHostRegisterMapped),
        constant!(hipIpcMemLazyEnablePeerAccess),
        constant!(hipMemcpyKind::hipMemcpyDefault),
        constant!(hipStreamCaptureMode::hipStreamCaptureModeThreadLocal),
        constant!(hipStreamNonBlocking),
        layout!(hipDeviceAttribute_t),
        layout!(hipDeviceProp_t),
        layout!(hipError_t),
        layout!(hipEvent_t),
        layout!(hipGraphExec_t),
        layout!(hipGraph_t),
        layout!(hipIpcMemHandle_t),
        layout!(hipMemcpyKind),
        layout!(hipModule_t),
        layout!(hipStreamCaptureMode),
        layout!(hipStream_t),
        field!(hipDeviceProp_t.gcnArchName),
        field!(hipDeviceProp_t.name),
        field!(hipDeviceProp_t.pciBusID),
        field!(hipDeviceProp_t.pciDeviceID),
        field!(hipDeviceProp_t.pciDomainID),
        field!(hipDeviceProp_t.totalGlobalMem),
        field!(hipIpcMemHandle_t.reserved),
    ]
}

/// The names in `code` that follow `prefix`, less those of functions. A path gives each of its parts.
fn names_after<'a>(prefix: &'a str, code: &'a str) -> impl Iterator<Item = &'a str> {
    code.split(prefix).skip(1).flat_map(|rest| {
        let is_in_path = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == ':';
        let (path, after) = rest.split_at(rest.find(|c| !is_in_path(c)).unwrap_or(rest.len()));
        let mut parts: Vec<_> = path.split(':').filter(|part| !part.is_empty()).collect();
        if after.starts_with('(') {
            parts.pop();
        }
        parts
    })
}

/// The compiler's complaints about `claims`, if it has any.
fn objections_to(claims: &[Claim]) -> Option<String> {
    let assertion = |it: &Claim| format!("static_assert({});\n", it.condition);
    let source = PRELUDE.to_owned() + &claims.iter().map(assertion).collect::<String>();
    let mut hipcc = Command::new(Compiler::find(Vendor::Amd).unwrap().path);
    // Without an architecture it would look for a GPU.
    hipcc.args(["-std=c++17", "--offload-arch=gfx942", "--cuda-host-only", "-fsyntax-only"]);
    hipcc.args(["-x", "hip", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut running = hipcc.spawn().unwrap();
    running.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let ended = running.wait_with_output().unwrap();
    (!ended.status.success()).then(|| String::from_utf8_lossy(&ended.stderr).into_owned())
}

#[test]
fn every_constant_type_and_field_in_use_has_a_claim() {
    let mut code = String::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        if !path.ends_with("sys.rs") && !path.ends_with("header_check.rs") {
            code += &fs::read_to_string(path).unwrap();
        }
    }
    assert!(!code.contains("hip_runtime_sys"), "the bindings must be reached through `sys`");
    let prefixes = ["sys::", "properties.", "handle."];
    let used: BTreeSet<_> = prefixes.iter().flat_map(|it| names_after(it, &code)).collect();
    assert_eq!(used, claims().iter().map(|claim| claim.name).collect());
}

#[test]
#[ignore = "needs the hipcc of ROCm 7; ci/hip runs it"]
fn rocms_headers_agree_with_every_claim() {
    if let Some(objections) = objections_to(&claims()) {
        panic!("{objections}");
    }
}

#[test]
#[ignore = "needs the hipcc of ROCm 7; ci/hip runs it"]
fn rocms_headers_refute_the_flag_of_hip_5() {
    use hip_runtime_sys as sys;
    let objections = objections_to(&[constant!(hipIpcMemLazyEnablePeerAccess)]).unwrap();
    assert!(objections.contains("static assertion failed"), "{objections}");
}
