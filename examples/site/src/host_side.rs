use gin_api::{Case, Fault, Feature, Resources, Result, StreamWork, Test};
use gin_tests::cases::scenario::{KI, rail_case};

pub fn case() -> Case {
    rail_case("site::host_put", "A kernel that follows a host-side wait sees the put.")
        .needs(Feature::HostPuts)
        .catches([Fault::FlipBit])
        .run(host_put)
}

fn host_put(t: &mut Test) -> Result<()> {
    t.require_host_puts()?;
    let (src, dst) = t.src_and_dst(4 * KI)?;
    let gin = t.dev_comm(Resources::gin())?;
    let mut s = StreamWork::default();
    s.put(t.next(), dst, src); // ncclPutSignal
    s.wait(t.prev(), 1); // ncclWaitSignal
    let mut k = t.script(gin);
    k.expect(dst, src.of(t.prev()));
    s.kernel(k); // checks the data straight after the wait
    t.run_streams(s)
}
