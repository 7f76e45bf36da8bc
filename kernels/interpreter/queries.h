// The query step: teams, pointer arithmetic and the devComm's resource buffer.
#pragma once
#include "call.h"

// The step's destination in the memory of `peer`, a rank of the step's team on this node.
DEVICE uint8_t* peerBytes(const Call& call) {
  const Step& step = call.step;
  const ncclWindow_t window = windowOf(step.dst.window);
  const ncclSymPtr<uint8_t> typed = symPtrTo<uint8_t>(step.dst);
  const int inWorld = ncclTeamRankToWorld(call.kernelComm.comm, call.team(), step.peer);
  const int inLsa = ncclTeamRankToLsa(call.kernelComm.comm, call.team(), step.peer);
  switch (step.pointer) {
    case PointerKind::Lsa:
      return static_cast<uint8_t*>(ncclGetLsaPointer(window, step.dst.offset, inLsa));
    case PointerKind::World:
      return static_cast<uint8_t*>(ncclGetPeerPointer(window, step.dst.offset, inWorld));
    case PointerKind::InTeam:
      return static_cast<uint8_t*>(
          ncclGetPeerPointer(window, step.dst.offset, call.team(), step.peer));
    case PointerKind::SymLsa:
      return typed.lsaPtr(inLsa);
    case PointerKind::SymWorld:
      return typed.peerPtr(inWorld);
    default:
      return typed.peerPtr(call.team(), step.peer);
  }
}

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
