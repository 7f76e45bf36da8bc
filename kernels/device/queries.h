// The query step: teams, pointer arithmetic and the devComm's resource buffer.
#pragma once
#include "bytes.h"

// Each of the six integer overloads moves the pointer by `count` elements, then the binary
// operator does.
template <bool Forward, typename... Ints>
DEVICE uint64_t offsetAfterMoves(ncclSymPtr<uint32_t> pointer, uint64_t count) {
  if (Forward) {
    ((pointer += Ints(count)), ...);
  } else {
    ((pointer -= Ints(count)), ...);
  }
  const ncclSymPtr<char> converted = Forward ? pointer + count : pointer - count;
  return converted.offset;
}

template <bool Forward>
DEVICE uint64_t moved(const Step& step) {
  return offsetAfterMoves<Forward, int, unsigned, long, unsigned long, long long,
                          unsigned long long>(symPtrTo<uint32_t>(step.dst), step.value);
}

DEVICE_OUTLINED uint64_t answer(const Call& call) {
  const Step& step = call.step;
  const ncclDevComm& comm = call.kernelComm.comm;
  const ncclSymPtr<uint32_t> dst = symPtrTo<uint32_t>(step.dst), src = symPtrTo<uint32_t>(step.src);
  switch (step.query) {
    case Query::TeamSize:
      return call.team().nRanks;
    case Query::TeamRank:
      return call.team().rank;
    case Query::TeamStride:
      return call.team().stride;
    case Query::RankToWorld:
      return ncclTeamRankToWorld(comm, call.team(), step.peer);
    case Query::Pointer:
      return reinterpret_cast<uintptr_t>(peerBytes(call));
    case Query::SymPtrForward:
      return moved<true>(step);
    case Query::SymPtrBackward:
      return moved<false>(step);
    case Query::SymPtrDistance:
      return dst - src;
    case Query::SymPtrEqual:
      return (dst == src) | !(dst != src) << 1;
    case Query::WriteBuffer: {
      auto* buffer = static_cast<uint64_t*>(
          ncclGetResourceBufferLocalPointer(comm, call.kernelComm.ownBuffer));
      buffer[step.index] = step.value;
      return reinterpret_cast<uintptr_t>(buffer) % step.stride;
    }
    default:
      return static_cast<uint64_t*>(
          ncclGetResourceBufferLsaPointer(comm, call.kernelComm.ownBuffer, step.peer))[step.index];
  }
}
