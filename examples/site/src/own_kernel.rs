use gin_api::kernel::{Arrives, Awaited, Peer, Written};
use gin_api::{Case, Fault, Resources, Result, Test};
use gin_tests::cases::scenario::{DONE, KI, rail_case};

gin_api::include_kernels!("visibility.cu");

pub fn case() -> Case {
    rail_case("site::put_releases", "A put carries what its own thread has just written.")
        .rules([2])
        .catches([Fault::FlipBit])
        .run(put_releases)
}

fn put_releases(t: &mut Test) -> Result<()> {
    let (src, dst) = t.src_and_dst(2 * KI)?;
    let gin = t.dev_comm(Resources::gin())?;
    let (dst, done) = (Arrives(dst, src.of(t.prev()).round(1)), Awaited::from(t.prev(), DONE, 1));
    let mut k = t.script(gin);
    k.kernel(PutReleases { next: Peer(t.next()), src: Written(src, 1), dst, done });
    t.run(k)
}
