//! The strided put and get. NVSHMEM has them only for a PE whose memory the caller can reach.

use gin_api::kernel::Peer;
use gin_api::{Case, Fault, Layout, Result, Test};

use super::{EACH_COOP, by, case};

gin_api::include_kernels!("shmem/strided.cu");

/// More than a warp has lanes.
const COUNT: u32 = 35;
const SRC_STRIDE: u32 = 3;
const DST_STRIDE: u32 = 2;

pub fn cases() -> Vec<Case> {
    let of_call = |(call, is_put)| {
        let case = |name, peer| {
            let summary = format!("`{call}` follows both its strides, with {peer} for its peer.");
            let case = case(&format!("{call}_{name}"), &summary);
            case.rules([23]).catches([Fault::UnitStride]).sweep("by", EACH_COOP)
        };
        [
            case("own_pe", "the caller").about_own_rank().run(move |t| strided(t, is_put, 0)),
            case("in_node", "a PE of the same node")
                .layout(Layout::Packed)
                .run(move |t| strided(t, is_put, 1)),
        ]
    };
    [("iput", true), ("iget", false)].into_iter().flat_map(of_call).collect()
}

/// The peer is `distance` PEs further, within the node.
fn strided(t: &mut Test, is_put: bool, distance: usize) -> Result<()> {
    let (rank, node) = (t.rank(), t.placement().node_size);
    let further = |distance| rank - rank % node + (rank + distance) % node;
    let (peer, author) =
        (further(distance), further(if is_put { node - distance } else { distance }));
    let mut k = t.shmem_script()?;
    for (block, width) in [1, 2, 4, 8].into_iter().enumerate() {
        let src = t.symmetric("src", u64::from(COUNT * SRC_STRIDE * width))?;
        let dst = t.symmetric("dst", u64::from(COUNT * DST_STRIDE * width))?;
        k.block(block).kernel(MoveStrided {
            is_put,
            by: by(t),
            width,
            src,
            src_stride: SRC_STRIDE,
            dst,
            dst_stride: DST_STRIDE,
            count: COUNT,
            pe: Peer(peer),
        });
        for index in 0..COUNT {
            let [from, to] = [SRC_STRIDE, DST_STRIDE].map(|stride| (index * stride) as usize);
            k.expect_afterwards(
                dst.slot(to, width.into()),
                src.slot(from, width.into()).of(author),
            );
        }
    }
    t.run(k)
}
