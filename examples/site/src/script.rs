use gin_api::{Case, Fault, Resources};
use gin_tests::cases::scenario::{DONE, KI, SENT, rail_case};

pub fn with_signal() -> Case {
    rail_case("site::with_signal", "One put delivers its bytes, a signal and a counter.")
        .rules([2, 5])
        .catches([Fault::EarlyCounter, Fault::DropTail])
        .run(|t| {
            let (src, dst) = t.src_and_dst(4 * KI)?;
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            k.put(t.next(), dst, src).signal(DONE).counter(SENT);
            k.wait(SENT, 1);
            k.fill(src, 1); // The source may be overwritten now.
            k.wait(DONE, 1);
            k.expect(dst, src.of(t.prev()));
            t.run(k)
        })
}
