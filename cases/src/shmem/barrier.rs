//! Barriers, syncs, teams and the all-to-all.

use gin_api::kernel::{Answer, Arrives, Holds, Peer};
use gin_api::shmem::{ShmemTeam, ShmemTeamShape};
use gin_api::{Case, Coop, Data, Fault, Result, Script, Test};

use super::{EACH_COOP, by, case, packed};
use crate::scenario::KI;

gin_api::include_kernels!("shmem/barrier.cu");

/// A team, as one PE sees it.
struct Members {
    team: ShmemTeam,
    /// Their numbers in the world.
    pes: Vec<usize>,
    /// This PE's place among them.
    own: Option<usize>,
}

impl Members {
    fn of(t: &Test, team: ShmemTeam, pes: Vec<usize>) -> Self {
        Self { team, own: pes.iter().position(|pe| *pe == t.rank()), pes }
    }

    fn world(t: &Test) -> Self {
        Self::of(t, ShmemTeam::WORLD, (0..t.ranks()).collect())
    }

    /// Every `stride`th PE from `start` on.
    fn split(t: &mut Test, start: usize, stride: usize) -> Result<Self> {
        let pes = Vec::from_iter((start..t.ranks()).step_by(stride));
        let (start, stride, size) = (start as i32, stride as i32, pes.len() as i32);
        let team = t.split_team(ShmemTeamShape { start, stride, size })?;
        Ok(Self::of(t, team, pes))
    }

    /// Every other PE, or all if that would leave only one.
    fn some(t: &mut Test) -> Result<Self> {
        Self::split(t, 0, if t.ranks() > 2 { 2 } else { 1 })
    }

    /// The place before `own`.
    fn before(&self, own: usize) -> usize {
        (own + self.pes.len() - 1) % self.pes.len()
    }
}

#[derive(Clone, Copy)]
struct Meeting {
    of_all: bool,
    is_barrier: bool,
    by: Coop,
}

pub fn cases() -> Vec<Case> {
    let meets = |name, summary, of_all, is_barrier| {
        let fault = if is_barrier { Fault::NoopFence } else { Fault::NoopBarrier };
        case(name, summary).with_chaos().catches([fault]).sweep("by", EACH_COOP).run(move |t| {
            let members = if of_all { Members::world(t) } else { Members::some(t)? };
            let mut k = t.shmem_script()?;
            put_and_meet(t, &mut k, &members, Meeting { of_all, is_barrier, by: by(t) })?;
            t.run(k)
        })
    };
    let exchanges = |name, summary, members: fn(&mut Test) -> Result<Members>| {
        case(name, summary)
            .catches([Fault::SamePart])
            .sweep("by", EACH_COOP)
            .run(move |t| members(t).and_then(|it| all_to_all(t, &it)))
    };
    let cases = [
        meets(
            "barrier_all",
            "`barrier_all` waits for a late PE, and completes its puts.",
            true,
            true,
        ),
        meets("sync_all", "`sync_all` waits for a late PE.", true, false),
        meets(
            "barrier_team",
            "A team's barrier waits for its PEs alone, and completes their puts.",
            false,
            true,
        ),
        meets("sync_team", "A team's sync waits for its PEs alone.", false, false),
        case("barrier_two_teams", "Two blocks are in the barriers of two teams at once.")
            .catches([Fault::NoopBarrier])
            .run(two_teams),
        case("barrier_rounds", "Barriers that follow each other keep their rounds apart.")
            .with_chaos()
            .catches([Fault::NoopBarrier])
            .run(rounds),
        case("team_queries", "A kernel learns its place in the world and in a strided team.")
            .ranks(3)
            .catches([Fault::IgnoreTeamStride])
            .sweep("start", [0, 1])
            .run(queries),
        exchanges("alltoall", "`alltoall` gives each PE its part from every PE.", |t| {
            Ok(Members::world(t))
        }),
        exchanges(
            "alltoall_team",
            "`alltoall` on a team counts its parts by the team's PEs.",
            Members::some,
        ),
    ];
    cases.into_iter().map(|case| case.rules([28])).collect()
}

/// Gives the current block of `k` its part, if this PE has one.
fn put_and_meet(t: &mut Test, k: &mut Script, members: &Members, meeting: Meeting) -> Result<()> {
    let (src, dst) = (t.symmetric("src", 4 * KI)?, t.symmetric("dst", 4 * KI)?);
    let Members { team, ref pes, own: Some(own) } = *members else { return Ok(()) };
    let Meeting { of_all, is_barrier, by } = meeting;
    let (dst, next) =
        (Arrives(dst, src.of(pes[members.before(own)])), Peer(pes[(own + 1) % pes.len()]));
    k.kernel(PutAndMeet { late: own == 0, team, of_all, is_barrier, by, src, dst, next });
    Ok(())
}

fn two_teams(t: &mut Test) -> Result<()> {
    let (teams, mut k) = ([Members::world(t), Members::some(t)?], t.shmem_script()?);
    for (block, members) in teams.iter().enumerate() {
        let meeting = Meeting { of_all: false, is_barrier: true, by: Coop::Block };
        put_and_meet(t, k.block(block), members, meeting)?;
    }
    t.run(k)
}

fn rounds(t: &mut Test) -> Result<()> {
    const ROUNDS: u32 = 12;
    let words = t.symmetric_with("words", vec![0; 16])?;
    t.assume(words, Data::Bytes(packed([ROUNDS, ROUNDS - 1].map(u64::from), 8)))?;
    let wrong = Answer("the rounds with another round's word", 0);
    t.run_kernel(MeetOften {
        rounds: ROUNDS,
        world: ShmemTeam::WORLD,
        words,
        wrong,
        next: Peer(t.next()),
    })
}

fn queries(t: &mut Test) -> Result<()> {
    let start = t.param("start") as usize;
    let (Members { team, pes, own }, mut k) = (Members::split(t, start, 2)?, t.shmem_script()?);
    if let Some(own) = own {
        k.kernel(AskAboutTeam {
            team,
            world_pe: Answer("nvshmem_my_pe", t.rank() as u64),
            world_size: Answer("nvshmem_n_pes", t.ranks() as u64),
            pe: Answer("nvshmem_team_my_pe", own as u64),
            size: Answer("nvshmem_team_n_pes", pes.len() as u64),
            last_in_world: Answer("the team's last PE, in the world", pes[pes.len() - 1] as u64),
            first_of_world: Answer("PE 0, in the team", if start == 0 { 0 } else { u64::MAX }),
        });
    }
    t.run(k)
}

fn all_to_all(t: &mut Test, members: &Members) -> Result<()> {
    // Parts that are small and odd, and whole words.
    let part = [13, KI + 1, 4 * KI][t.param("by") as usize];
    let bytes = part * members.pes.len() as u64;
    let (src, dst) = (t.symmetric("src", bytes)?, t.symmetric("dst", bytes)?);
    let mut k = t.shmem_script()?;
    if let Members { team, ref pes, own: Some(own) } = *members {
        let from = |place: usize| src.slot(own, part).of(pes[place]);
        let from_prev = Holds(dst.slot(members.before(own), part), from(members.before(own)));
        k.kernel(AllToAll { late: own == 0, team, by: by(t), src, dst, from_prev });
        (0..pes.len()).for_each(|place| k.expect_afterwards(dst.slot(place, part), from(place)));
    }
    t.run(k)
}
