// Barriers, syncs, teams and the all-to-all.
#include "shmem_kernel.h"

// Puts to the team's next PE, meets the team, and checks what the PE before has put. A sync
// completes nothing, so a quiet comes before it. `ofAll` picks the calls that take no team.
SHMEM_KERNEL(put_and_meet, bool late, ShmemTeam team, bool ofAll, bool isBarrier, Coop by, Span src,
             Arrives dst, Peer next) {
  if (late) beLate();
  const size_t share = dst.bytes / device::threads(), offset = share * device::thread();
  nvshmem_putmem_nbi(dst.at + offset, src.at + offset, share, next);
  onFirstThread([&] {
    if (!isBarrier) nvshmem_quiet();
    team.note();
  });
  if (Group(by).index == 0) {
    if (ofAll && isBarrier) CALL_BY(by, barrier_all, );
    if (ofAll && !isBarrier) CALL_BY(by, sync_all, );
    if (!ofAll && isBarrier) CALL_BY(by, barrier, team);
    if (!ofAll && !isBarrier) CALL_BY(by, team_sync, team);
    dst.check(by);
  }
}

// In each round a PE writes the round's number to one of two words, and reads its own after a
// barrier.
SHMEM_KERNEL(meet_often, uint32_t rounds, ShmemTeam world, Span words, Answer wrong, Peer next) {
  if (device::thread() != 0) return;
  uint64_t count = 0;
  world.note();
  for (uint32_t round = 1; round <= rounds; round++) {
    uint64_t* const word = words.as<uint64_t>() + round % 2;
    nvshmem_uint64_p(word, round, next);
    nvshmem_barrier_all();
    count += device::loadRelaxed(word) != round;
  }
  wrong.give(count);
}

SHMEM_KERNEL(ask_about_team, ShmemTeam team, Answer worldPe, Answer worldSize, Answer pe,
             Answer size, Answer lastInWorld, Answer firstOfWorld) {
  if (device::thread() != 0) return;
  worldPe.give(nvshmem_my_pe());
  worldSize.give(nvshmem_n_pes());
  pe.give(nvshmem_team_my_pe(team));
  size.give(nvshmem_team_n_pes(team));
  lastInWorld.give(
      nvshmem_team_translate_pe(team, nvshmem_team_n_pes(team) - 1, NVSHMEM_TEAM_WORLD));
  firstOfWorld.give(nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, 0, team));
}

// `fromPrev` is the part of `dst` that the team's PE before this one sends.
SHMEM_KERNEL(all_to_all, bool late, ShmemTeam team, Coop by, Span src, Span dst, Holds fromPrev) {
  if (Group(by).index != 0) return;
  if (late) beLate();
  team.note();
  CALL_BY(by, uint8_alltoall, team, dst.at, src.at, fromPrev.bytes);
  fromPrev.check(by);
}
