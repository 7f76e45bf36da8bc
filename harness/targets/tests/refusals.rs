//! Scripts that would reach outside their memory are refused, with the field that is wrong.

use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use gin_api::engine::{Activity, Engine, Job};
use gin_api::target::Target;
use gin_api::{
    BarrierKind, Cell, Condition, Connection, Coop, Data, DevComm, Finding, NO_BLOCK, Placement,
    Query, Refusal, Resources, Result, Script, Span, Team, Test, TimedLoop, ValueType, counter,
    signal,
};
use gin_device::Host;
use gin_nic::core::{Behaviour, Nic};
use gin_targets::reference::Reference;

const WINDOW: u64 = 64 << 10;

struct Alone(Placement);

impl Job for Alone {
    fn placement(&self) -> &Placement {
        &self.0
    }
    fn all_gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        vec![mine.to_vec()]
    }
    fn doing(&self, _: Activity) {}
    fn launching(&self) {}
    fn communicating(&self) {}
    fn compiling(&self, _: usize, _: usize) {}
    fn ask_for_chaos(&self, _: bool) {}
    fn nic_queue_pairs_made(&self) -> usize {
        0
    }
    fn record(&self, finding: Finding) {
        panic!("{finding:?}");
    }
    fn nic_registrations(&self) -> usize {
        0
    }
    fn set_nic_condition(&self, _: Condition) {}
}

/// Runs `body` on the only rank. The case is told of `ranks` ranks, each on its own node, which is
/// enough for scripts that are never launched.
fn among(ranks: usize, body: impl FnOnce(&mut Test) -> Result<()>) {
    let job = |ranks| Arc::new(Alone(Placement { rank: 0, ranks, node_size: 1, host_stride: 1 }));
    let notes = Box::leak(Box::new(std::array::from_fn(|_| AtomicU64::new(0))));
    let nic = Nic::new(Ipv4Addr::LOCALHOST.into(), [1; 16], Behaviour::default(), |refusal| {
        panic!("{refusal}")
    });
    let target = Reference { nic, device: Rc::new(Host { notes }), emulation: None };
    let mut comm = Some(target.connect(job(1), &gin_api::CommOptions::default()).unwrap());
    body(Engine::new(&target, job(ranks), &mut comm, 7).test()).unwrap();
}

#[track_caller]
fn assert_blames(result: Result<()>, field: &str) {
    let error = result.expect_err("it was accepted").to_string();
    assert!(error.starts_with(&format!("the case is at fault: `{field}`")), "{error}");
}

#[track_caller]
fn refuses(t: &mut Test, gin: DevComm, field: &str, write: impl FnOnce(&mut Script)) {
    let mut k = t.script(gin);
    write(&mut k);
    assert_blames(t.run(k), field);
}

fn window_and_gin(t: &mut Test) -> Result<(Span, DevComm)> {
    Ok((t.heap(WINDOW)?, t.dev_comm(Resources { counters: 8, ..Resources::gin() })?))
}

#[test]
fn the_resource_buffer_ends_where_it_was_asked_to() {
    among(1, |t| {
        let gin = t.dev_comm(Resources { ownBufferBytes: 36, ..Resources::default() })?;
        refuses(t, gin, "index", |k| _ = k.query(Query::WriteBuffer).index(4).arguments(1, 8));
        refuses(t, gin, "index", |k| _ = k.query(Query::ReadBuffer).index(4));
        refuses(t, gin, "index", |k| _ = k.query(Query::ReadBuffer).index(1 << 32));
        refuses(t, gin, "peer", |k| _ = k.query(Query::ReadBuffer).peer(1));
        refuses(t, gin, "peer", |k| _ = k.query(Query::ReadBuffer).from_many());
        refuses(t, gin, "stride", |k| _ = k.query(Query::WriteBuffer).arguments(1, 0));
        let without = t.dev_comm(Resources::default())?;
        refuses(t, without, "index", |k| _ = k.query(Query::ReadBuffer));
        let mut k = t.script(gin);
        k.query(Query::WriteBuffer).index(3).arguments(99, 8).gives(0);
        k.query(Query::ReadBuffer).index(3).gives(99);
        t.run(k)
    });
}

#[test]
fn a_peer_is_in_its_team_and_a_pointer_stays_on_the_node() {
    among(2, |t| {
        let (w, gin) = window_and_gin(t)?;
        refuses(t, gin, "peer", |k| _ = k.put(2, w, w));
        refuses(t, gin, "peer", |k| _ = k.put(1, w, w).team(Team::Lsa));
        refuses(t, gin, "peer", |k| _ = k.get(2, w, w).team(Team::Rail));
        refuses(t, gin, "peer", |k| _ = k.signal(0, signal(0)).from_many());
        refuses(t, gin, "peer", |k| _ = k.flush_async(2, 0));
        refuses(t, gin, "peer", |k| _ = k.query(Query::RankToWorld).peer(2));
        refuses(t, gin, "peer", |k| _ = k.store(1, w, w));
        refuses(t, gin, "peer", |k| _ = k.query(Query::Pointer).about(w, w).peer(1));
        Ok(())
    });
}

#[test]
fn a_modifier_is_not_ignored() {
    among(1, |t| {
        let (w, gin) = window_and_gin(t)?;
        let word = w.at(0, 8);
        refuses(t, gin, "signal", |k| _ = k.get(0, w, w).signal(signal(0)));
        refuses(t, gin, "counter", |k| {
            k.put_value(0, word, ValueType::U64, 1).counter(counter(0));
        });
        Ok(())
    });
}

#[test]
fn a_barrier_is_in_its_own_pool() {
    use BarrierKind::*;
    let pools = Resources {
        lsaBarriers: 1,
        railBarriers: 2,
        worldBarriers: 3,
        hybridBarriers: 4,
        ownBarriers: 5,
        ..Resources::gin()
    };
    let kinds: [&[_]; _] = [
        &[Lsa],
        &[Rail],
        &[World],
        &[Hybrid, HybridLsa, HybridRail],
        &[OwnLsa, OwnWorld, OwnHybrid],
    ];
    among(1, |t| {
        let gin = t.dev_comm(pools)?;
        for (last, kinds) in kinds.into_iter().enumerate() {
            for &kind in kinds {
                refuses(t, gin, "index", |k| _ = k.barrier(kind).index(last + 1));
                let mut k = t.script(gin);
                k.barrier(kind).index(last);
                t.run(k)?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_range_is_in_a_live_window_however_large_its_numbers() {
    among(1, |t| {
        let ((w, gin), gone) = (window_and_gin(t)?, t.window("gone", WINDOW)?);
        t.deregister(gone)?;
        let (word, mut endless) = (w.at(8, 8), w.at(8, 8));
        endless.bytes = u64::MAX - 7;
        refuses(t, gin, "src", |k| _ = k.put(0, w, gone));
        refuses(t, gin, "dst", |k| _ = k.store(0, endless, endless));
        refuses(t, gin, "dst", |k| _ = k.put(0, word, word).times(64, 1 << 26));
        refuses(t, gin, "dst", |k| _ = k.put(0, word, word).times(3, 1).arguments(0, 1 << 63));
        refuses(t, gin, "dst", |k| _ = k.put_value(0, w.at(WINDOW - 1, 1), ValueType::U64, 0));
        refuses(t, gin, "dst", |k| _ = k.query(Query::Pointer));
        refuses(t, gin, "dst", |k| _ = k.query(Query::SymPtrForward));
        refuses(t, gin, "lanes", |k| _ = k.put(0, word, word).times(65, 1));
        refuses(t, gin, "lanes", |k| _ = k.put(0, word, word).times(0, 1));
        refuses(t, gin, "repeats", |k| _ = k.put(0, word, word).times(1, 0));
        Ok(())
    });
}

#[test]
fn a_cell_exists_and_is_of_the_kind_that_its_step_takes() {
    among(1, |t| {
        let (w, gin) = window_and_gin(t)?;
        refuses(t, gin, "cell", |k| _ = k.reset(signal(4)));
        refuses(t, gin, "cell", |k| _ = k.reset(Cell { index: 1 << 30, ..Cell::default() }));
        refuses(t, gin, "cell", |k| _ = k.reset(Cell { index: u64::MAX - 7, ..w.cell(0) }));
        refuses(t, gin, "cell", |k| _ = k.reset(w.at(4, 8).cell(0)));
        refuses(t, gin, "cell", |k| _ = k.write_shadow(counter(7), 1));
        refuses(t, gin, "cell", |k| _ = k.write_shadow(w.cell(1000), 1));
        refuses(t, gin, "counter", |k| _ = k.put(0, w, w).counter(counter(8)));
        refuses(t, gin, "counter", |k| _ = k.put(0, w, w).weak_counter(w.cell(1000)));
        refuses(t, gin, "bits", |k| _ = k.read(signal(0), 0).bits(65));
        Ok(())
    });
}

#[test]
fn a_request_is_made_in_the_block_that_waits_for_it() {
    among(1, |t| {
        let gin = t.dev_comm(Resources::gin())?;
        refuses(t, gin, "index", |k| _ = k.flush_async(0, 16));
        refuses(t, gin, "index", |k| {
            k.flush_async(0, 1);
            k.block(1).wait_request(1);
        });
        Ok(())
    });
}

#[test]
fn gin_steps_need_a_context() {
    among(1, |t| {
        let own = Resources {
            ownBarriers: 1,
            ownSignals: 1,
            connection: Connection::None,
            ..Resources::default()
        };
        let (w, gin) = (t.window("w", 64)?, t.dev_comm(own)?);
        refuses(t, gin, "context", |k| _ = k.put(0, w, w));
        refuses(t, gin, "context", |k| _ = k.flush());
        refuses(t, gin, "context", |k| _ = k.reset(signal(0)));
        refuses(t, gin, "context", |k| _ = k.barrier(BarrierKind::OwnWorld));
        Ok(())
    });
}

#[test]
fn a_timed_loop_has_what_its_kind_uses() {
    among(2, |t| {
        let ((w, gin), records) = (window_and_gin(t)?, t.records([[0, 0]])?);
        let with_put = [
            (TimedLoop::Ping, "cell"),
            (TimedLoop::Counter, "counter"),
            (TimedLoop::Barrier, "index"),
        ];
        for (kind, field) in with_put {
            refuses(t, gin, field, |k| _ = k.put(0, w, w).timed_loop(kind, records));
        }
        refuses(t, gin, "dst", |k| _ = k.signal(0, signal(0)).timed_loop(TimedLoop::Get, records));
        refuses(t, gin, "dst", |k| {
            k.put(0, w, w).signal(signal(0)).timed_loop(TimedLoop::Alltoall, records);
        });
        refuses(t, gin, "records", |k| {
            k.get(0, w, w).timed_loop(TimedLoop::Get, records).add(1 << 60);
        });
        Ok(())
    });
}

#[test]
fn heap_steps_stay_in_the_heap() {
    among(1, |t| {
        let ((heap, gin), records) = (window_and_gin(t)?, t.records([[16, NO_BLOCK]])?);
        refuses(t, gin, "bytes", |k| _ = k.trim(heap.at(0, 4096)));
        refuses(t, gin, "dst", |k| _ = k.allocate(heap.at(8, 32 << 10), records));
        refuses(t, gin, "lanes", |k| _ = k.allocate(heap, records).by(Coop::Warp));
        for stray in [[16, 0], [16, WINDOW], [16, 1 << 50], [1 << 50, 16 << 10]] {
            let records = t.records([stray])?;
            refuses(t, gin, "records", |k| _ = k.free(heap, records));
        }
        let never_zeroed = t.scratch("heap", vec![1; WINDOW as usize])?;
        // The first class has no slabs, yet links to some far outside the heap.
        t.write(never_zeroed.at(16, 16), Data::Bytes(vec![0; 16]))?;
        let mut k = t.script(gin);
        k.allocate(never_zeroed, records).gives(1);
        t.run_without_audit(k)
    });
}

#[test]
fn a_dev_comm_is_live_and_its_counts_make_sense() {
    among(1, |t| {
        let gin = Resources::gin();
        assert_blames(t.dev_comm(Resources { signals: -1, ..gin }).map(drop), "signals");
        for huge in [
            Resources { ownSignals: i32::MAX, ..gin },
            Resources { worldBarriers: i32::MAX, ..gin },
            Resources { ownBufferBytes: u64::MAX, ..gin },
        ] {
            assert!(t.dev_comm(huge).unwrap_err().downcast::<Refusal>()?.blames_caller());
        }
        let gone = t.dev_comm(gin)?;
        t.destroy(gone)?;
        let mut k = t.script(gone);
        k.flush();
        assert!(t.run(k).unwrap_err().to_string().ends_with("devComm does not exist"));
        Ok(())
    });
}
