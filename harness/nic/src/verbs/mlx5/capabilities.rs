//! The firmware commands that ask about the adapter and its port.

use crate::verbs::error::{CallResult, invalid};
use crate::verbs::hca::{
    Hca, LOG_MAX_COMPLETIONS, LOG_MAX_QUEUE, LOG_MAX_READS, PORT_MESSAGE_BYTES,
};
use crate::verbs::mlx5::doorbell::LOG_REGISTER_BYTES;
use crate::verbs::mlx5::fields::capability::*;
use crate::verbs::mlx5::fields::{Field, OP_MOD, OPCODE, opcode, roce_address, unknown};
use crate::verbs::port::{self, GID_TABLE_LENGTH, GidKind, Link};

pub fn query(hca: &Hca, command: &[u8], answer: &mut [u8]) -> CallResult {
    match OPCODE.get(command) {
        opcode::QUERY_HCA_CAP => {
            let group = capabilities(hca.port().link, OP_MOD.get(command) >> 1);
            group.into_iter().for_each(|(field, value)| field.set(answer, value.into()));
            Ok(())
        }
        opcode::QUERY_ROCE_ADDRESS => query_roce_address(hca, command, answer),
        _ => Err(unknown(command)),
    }
}

/// Those that are not 0. The smallest table of GIDs, which the port has, is 0 too.
fn capabilities(link: Link, group: u64) -> Vec<(Field, u32)> {
    let is_roce = link == Link::Roce;
    match group {
        GENERAL => vec![
            (HAS_SECOND_GROUP, 1),
            (RC, 1),
            (DCT, 1),
            (HAS_ATOMIC, 1),
            (NUM_PORTS, 1),
            (PORT_TYPE, is_roce.into()),
            (HAS_ROCE, is_roce.into()),
            (COMPACT_ADDRESS_VECTOR, 1),
            (CQE_VERSION, 1),
            (LOG_MAX_QP_SZ, LOG_MAX_QUEUE),
            (LOG_MAX_CQ_SZ, LOG_MAX_COMPLETIONS),
            (LOG_MAX_RA_REQ_QP, LOG_MAX_READS),
            (LOG_MAX_RA_RES_QP, LOG_MAX_READS),
            (LOG_MAX_MSG, PORT_MESSAGE_BYTES.ilog2()),
            (LOG_BF_REG_SIZE, LOG_REGISTER_BYTES),
            (MAX_WQE_SZ_SQ, 512),
            (MAX_WQE_SZ_RQ, 512),
            (DP_ORDERING_OOO_ALL_RC, 1),
        ],
        SECOND_GROUP => vec![(DP_ORDERING_FORCE, 1)],
        ATOMIC => vec![
            (ENDIANNESS_MODE, 1),
            (SUPPORTS_ENDIANNESS_MODE_1, 1),
            (ATOMIC_OPERATIONS, 0b1111),
            (ATOMIC_SIZE_QP, 0b1100),
            (ATOMIC_SIZE_DC, 0b1100),
        ],
        ROCE if is_roce => vec![
            (ROCE_ADDRESS_TABLE_SIZE, GID_TABLE_LENGTH.into()),
            (MIN_SRC_UDP_PORT, 0xc000),
            (MAX_SRC_UDP_PORT, 0xffff),
        ],
        _ => Vec::new(),
    }
}

fn query_roce_address(hca: &Hca, command: &[u8], answer: &mut [u8]) -> CallResult {
    let (gids, index) = (hca.port().gids(hca.address()), roce_address::INDEX.get(command));
    let gid = gids.get(index as usize).filter(|gid| gid.kind != GidKind::InfiniBand);
    let gid =
        gid.ok_or_else(|| invalid(format!("the port has no RoCE address at index {index}")))?;
    let mut put = |field: Field, value: &[u8]| {
        answer.get_mut(field.bytes()).into_iter().for_each(|place| place.copy_from_slice(value));
    };
    put(roce_address::L3_ADDRESS, &gid.value.octets());
    put(roce_address::MAC, &port::mac(hca.address()));
    roce_address::L3_TYPE.set(answer, gid.value.to_ipv4_mapped().is_none().into());
    roce_address::ROCE_VERSION.set(answer, if gid.kind == GidKind::RoceV2 { 2 } else { 0 });
    Ok(())
}
