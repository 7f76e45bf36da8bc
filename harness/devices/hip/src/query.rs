//! What the runtime says of the GPUs.

use std::ffi::{c_char, c_int};

use anyhow::{Context, Result};
use gin_device::{GpuInfo, PeerLink};

use crate::{check, sys};

fn text(characters: &[c_char]) -> String {
    characters.iter().take_while(|&&c| c != 0).map(|&c| char::from(c as u8)).collect()
}

fn reaches(index: c_int, other: c_int) -> bool {
    let mut can = 0;
    // SAFETY: it only writes `can`, and leaves it 0 on an error.
    unsafe { sys::hipDeviceCanAccessPeer(&mut can, index, other) };
    can != 0
}

fn xgmi(index: c_int, other: c_int) -> Option<PeerLink> {
    let (mut kind, mut hops) = (0, 0);
    // SAFETY: it only writes the two numbers, and leaves them 0 on an error.
    unsafe { sys::hipExtGetLinkTypeAndHopCount(index, other, &mut kind, &mut hops) };
    (kind == sys::HSA_AMD_LINK_INFO_TYPE_XGMI).then(|| PeerLink {
        to: other as usize,
        kind: "xGMI".into(),
        hops,
    })
}

/// Each GPU that this process may use.
pub fn gpus() -> Result<Vec<GpuInfo>> {
    let (mut count, mut version) = (0, 0);
    // SAFETY: each only writes its number.
    unsafe {
        check("hipGetDeviceCount", sys::hipGetDeviceCount(&mut count))
            .context("the HIP runtime finds no device")?;
        check("hipDriverGetVersion", sys::hipDriverGetVersion(&mut version))?;
    }
    let describe = |index| {
        // Later runtimes may write past the struct as these bindings know it.
        let mut room = [sys::hipDeviceProp_t::default(); 4];
        // SAFETY: it only writes the properties.
        check("hipGetDeviceProperties", unsafe {
            sys::hipGetDeviceProperties(room.as_mut_ptr(), index)
        })?;
        let [properties, ..] = room;
        let bus_id = format!(
            "{:04x}:{:02x}:{:02x}.0",
            properties.pciDomainID, properties.pciBusID, properties.pciDeviceID
        );
        // Code built without the modes, as in `gfx942:sramecc+:xnack-`, runs in all of them. So a
        // cache that `compile --arch gfx942` has filled serves this GPU.
        let architecture =
            text(&properties.gcnArchName).split(':').next().unwrap_or_default().into();
        Ok(GpuInfo {
            model: text(&properties.name),
            bus_id,
            architecture,
            bytes: properties.totalGlobalMem as u64,
            driver_version: format!(
                "{}.{}.{}",
                version / 10_000_000,
                version / 100_000 % 100,
                version % 100_000
            ),
            reaches: (0..count)
                .filter(|&other| reaches(index, other))
                .map(|i| i as usize)
                .collect(),
            links: (0..count).filter_map(|other| xgmi(index, other)).collect(),
            ..GpuInfo::default()
        })
    };
    (0..count).map(describe).collect()
}
