// The teams of the reference's NVSHMEM, and the calls that their PEs make together.
#pragma once

#include "shmem_core.h"

namespace reference::shmem {

DEVICE int worldPe(nvshmem_team_t team, int pe) {
  const ShmemTeamShape& shape = state().teams[team];
  PLANTED(comm(), ignoreTeamStride, return shape.start + pe);
  return shape.start + pe * shape.stride;
}

DEVICE int teamSize(nvshmem_team_t team) {
  return team == NVSHMEM_TEAM_INVALID ? -1 : state().teams[team].size;
}

// The number in `team` of the world's PE `pe`, or -1.
DEVICE int teamPe(nvshmem_team_t team, int pe) {
  for (int member = 0; member < teamSize(team); member++) {
    if (worldPe(team, member) == pe) return member;
  }
  return -1;
}

// Each PE adds 1 to a count of every PE, and waits for its own. No PE can be two rounds ahead of
// another, so two counts keep the rounds apart.
DEVICE void meet(nvshmem_team_t team) {
  ShmemMeeting& meeting = reinterpret_cast<ShmemMeeting*>(state().heap)[team];
  const uint64_t round = device::add(&meeting.rounds, 1);
  uint64_t* const arrivals = &meeting.arrivals[round % 2];
  for (int member = 0; member < teamSize(team); member++) {
    update({arrivals, 1, NVSHMEM_SIGNAL_ADD}, worldPe(team, member), NVSHMEMX_QP_DEFAULT);
  }
  const uint64_t all = (round / 2 + 1) * teamSize(team);
  Deadline(comm()).await([&] { return device::loadAcquire(arrivals) >= all; });
}

// A barrier `completes` this PE's operations first. A sync does not.
DEVICE_OUTLINED int barrier(Coop by, nvshmem_team_t team, bool completes) {
  PLANTED(comm(), noopBarrier, return 0);
  PLANTED(comm(), noopFence, completes = false);
  together(by, [&] {
    if (completes) quiet(Coop::Thread);
    meet(team);
  });
  return 0;
}

// Part `i` of every PE's source goes to PE `i`, into the part of its sender.
DEVICE_OUTLINED int allToAll(Coop by, nvshmem_team_t team, void* dest, const void* source,
                             size_t bytes) {
  together(by, [&] {
    const char* const to = static_cast<char*>(dest) + teamPe(team, comm().rank) * bytes;
    for (int member = 0; member < teamSize(team); member++) {
      const char* from = static_cast<const char*>(source) + member * bytes;
      PLANTED(comm(), samePart, from = static_cast<const char*>(source));
      move(Coop::Thread,
           {Request::Put, to, from, bytes, worldPe(team, member), NVSHMEMX_QP_DEFAULT, false, {}});
    }
    barrier(Coop::Thread, team, true);
  });
  return 0;
}

}  // namespace reference::shmem
