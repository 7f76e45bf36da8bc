// The host calls whose structs change between releases, compiled against the release under test.
// Each returns an ncclResult_t.
#include <sched.h>
#include <string.h>

#include <utility>

#include "../abi/resources.h"
#include "../device/releases.h"

namespace {

// The resource requirement list and the storage of its entries.
struct RequirementList {
  ncclDevResourceRequirements entries[5] = {};
  int count = 0;

  ncclDevResourceRequirements* append() { return &entries[count++]; }

  ncclDevResourceRequirements* link() {
    for (int i = 0; i < count; i++) entries[i].next = i + 1 < count ? &entries[i + 1] : nullptr;
    return count > 0 ? entries : nullptr;
  }
};

#define TRY(call)                           \
  do {                                      \
    const ncclResult_t tried = (call);      \
    if (tried != ncclSuccess) return tried; \
  } while (false)

ncclResult_t listOwnResources(ncclComm_t comm, const Resources& wanted, KernelComm& kernelComm,
                              Granted& granted, ncclDevCommRequirements& required,
                              RequirementList& list) {
  if (wanted.ownBarriers > 0) {
    TRY(ncclLsaBarrierCreateRequirement(ncclTeamLsa(comm), wanted.ownBarriers,
                                        &kernelComm.ownLsaBarrier, list.append()));
  }
  if (wanted.ownBarriers > 0 && wanted.connection != Connection::None) {
    TRY(ncclGinBarrierCreateRequirement(comm, ncclTeamWorld(comm), wanted.ownBarriers,
                                        &kernelComm.ownWorldBarrier, list.append()));
    TRY(ncclGinBarrierCreateRequirement(comm, ncclTeamRail(comm), wanted.ownBarriers,
                                        &kernelComm.ownRailBarrier, list.append()));
  }
  if (!HAS_WORLD_BARRIER && wanted.worldBarriers > 0) {
    // These releases ignore the signals of a list entry, so they are asked for as numbered ones.
    ncclDevResourceRequirements* entry = list.append();
    TRY(ncclGinBarrierCreateRequirement(comm, ncclTeamWorld(comm), wanted.worldBarriers,
                                        &kernelComm.fallbackWorldBarrier, entry));
    *std::exchange(entry->outGinSignalStart, nullptr) = required.ginSignalCount;
    required.ginSignalCount += std::exchange(entry->ginSignalCount, 0);
  }
  if (wanted.ownBufferBytes > 0 || wanted.ownSignals > 0 || wanted.ownCounters > 0) {
    ncclDevResourceRequirements& own = *list.append();
    own.bufferSize = wanted.ownBufferBytes;
    own.bufferAlign = wanted.ownBufferAlign;
    own.outBufferHandle = &kernelComm.ownBuffer;
    own.ginSignalCount = wanted.ownSignals;
    own.ginCounterCount = wanted.ownCounters;
    own.outGinSignalStart = &granted.firstOwnSignal;
    own.outGinCounterStart = &granted.firstOwnCounter;
  }
  return ncclSuccess;
}

void setConnection(const Resources& wanted, ncclDevCommRequirements& required) {
#if HAS_CONNECTION_TYPES
  required.ginForceEnable = wanted.connection == Connection::Forced;
  if (wanted.connection == Connection::Full) required.ginConnectionType = NCCL_GIN_CONNECTION_FULL;
  if (wanted.connection == Connection::Rail) required.ginConnectionType = NCCL_GIN_CONNECTION_RAIL;
  required.ginExclusiveContexts = wanted.exclusive;
  required.ginQueueDepth = wanted.queueDepth;
#else
  required.ginForceEnable = wanted.connection != Connection::None;
#endif
#if HAS_CUSTOM_STRIDE
  if (wanted.connection == Connection::Stride) {
    required.ginConnectionType = NCCL_GIN_CONNECTION_CUSTOM_STRIDE;
    required.ginCustomStride = wanted.stride;
  }
  required.ginType = ncclGinType_t(wanted.backend);
  required.useRuntimeVersion = wanted.runtimeVersion;
#endif
}

ncclDevCommRequirements requirementsFor(const Resources& wanted) {
#if HAS_PROPERTIES
  ncclDevCommRequirements required = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
  if (wanted.uninitialised) required.magic = 0;
#else
  ncclDevCommRequirements required = {};
#endif
  setConnection(wanted, required);
  if (wanted.contexts > 0) required.ginContextCount = wanted.contexts;
  required.ginSignalCount = wanted.signals;
  required.ginCounterCount = wanted.counters;
  required.barrierCount = wanted.hybridBarriers;
  required.lsaBarrierCount = wanted.lsaBarriers;
  required.railGinBarrierCount = wanted.railBarriers;
#if HAS_WORLD_BARRIER
  required.worldGinBarrierCount = wanted.worldBarriers;
#endif
#if HAS_TRAFFIC_CLASS
  if (wanted.trafficClass != 0) required.ginTrafficClass = wanted.trafficClass;
#endif
#if HAS_STRENGTHS
  required.ginStrongSignalsRequired = !wanted.weakOnly;
  required.ginVaSignalsRequired = !wanted.noVaSignals;
#endif
  return required;
}

// The field's name changed; overload resolution picks the one that exists.
template <typename DevComm>
auto backendOf(const DevComm& comm, int) -> decltype(int(comm.ginNetDeviceTypes[0])) {
  return comm.ginNetDeviceTypes[0];
}

template <typename DevComm>
int backendOf(const DevComm& comm, long) {
  return comm.ginTypes[0];
}

// What a devComm is asked for with. The library may read it until the call has finished.
struct Request {
  ncclDevCommRequirements required;
  RequirementList list;
  int neighbours[2];
};

ncclResult_t fillIn(Request& request, ncclComm_t comm, const Resources& wanted,
                    KernelComm& kernelComm, Granted& granted) {
  ncclDevCommRequirements& required = request.required = requirementsFor(wanted);
  TRY(listOwnResources(comm, wanted, kernelComm, granted, required, request.list));
  required.resourceRequirementsList = request.list.link();
#if HAS_CUSTOM_ARRAY
  const ncclTeam world = ncclTeamWorld(comm);
  int* const neighbours = request.neighbours;
  neighbours[0] = (world.rank + 1) % world.nRanks;
  neighbours[1] = (world.rank + world.nRanks - 1) % world.nRanks;
  if (wanted.connection == Connection::Neighbours) {
    required.ginConnectionType = NCCL_GIN_CONNECTION_CUSTOM_ARRAY;
    required.ginCustomArray = neighbours;
    required.ginCustomArrayCount = neighbours[0] == neighbours[1] ? 1 : 2;
  }
#endif
  return ncclSuccess;
}

}  // namespace

// The final result of a call that gave `result`. A non-blocking communicator has it later.
extern "C" ncclResult_t gin_finish_call(ncclComm_t comm, ncclResult_t result) {
  for (; result == ncclInProgress; sched_yield()) TRY(ncclCommGetAsyncError(comm, &result));
  return result;
}

extern "C" int gin_create_comm(ncclComm_t* comm, int ranks, const ncclUniqueId* id, int rank,
                               const CommOptions* options) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  if (options->nonBlocking) config.blocking = 0;
  if (options->sharesWithSplits) config.splitShare = 1;
  if (options->sharesWithShrinks) config.shrinkShare = 1;
  if (options->trafficClass != 0) config.trafficClass = options->trafficClass;
  if (options->copyEngines) config.CTAPolicy = NCCL_CTA_POLICY_ZERO;
#if HAS_HOST_CHANNELS
  if (options->hostContexts > 0) config.numRmaCtx = options->hostContexts;
  if (options->hostSignals > 0) config.numRmaSig = options->hostSignals;
#endif
  const ncclResult_t result = ncclCommInitRankConfig(comm, ranks, *id, rank, &config);
  return gin_finish_call(*comm, result);
}

extern "C" size_t gin_kernel_comm_bytes() { return sizeof(KernelComm); }

extern "C" int gin_create_kernel_comm(ncclComm_t comm, const Resources* wanted, bool inGroup,
                                      bool alwaysAsks, KernelComm* kernelComm, Granted* granted) {
  Request request;
  TRY(fillIn(request, comm, *wanted, *kernelComm, *granted));
  if (inGroup) TRY(ncclGroupStart());
  ncclResult_t result = ncclDevCommCreate(comm, &request.required, &kernelComm->comm);
  if (inGroup) {
    explicit_bzero(&request, sizeof request);
    const ncclResult_t ended = ncclGroupEnd();
    if (result == ncclSuccess) result = ended;
  }
  TRY(gin_finish_call(comm, alwaysAsks && result == ncclSuccess ? ncclInProgress : result));
  granted->contexts = kernelComm->comm.ginContextCount;
  granted->lsaSize = kernelComm->comm.lsaSize;
  granted->backend = backendOf(kernelComm->comm, 0);
  return ncclSuccess;
}

// `stamp` becomes the devComm's version, or 0 if it is of a layout that has none.
extern "C" int gin_try_dev_comm_of(ncclComm_t comm, [[maybe_unused]] uint32_t version,
                                   const Resources* wanted, uint32_t* stamp) {
  // Another version's devComm may be larger than this one's.
  union {
    KernelComm kernelComm;
    uint32_t words[1024] = {};
  } made;
  Request request;
  Granted granted;
  TRY(fillIn(request, comm, *wanted, made.kernelComm, granted));
#if HAS_PROPERTIES
  request.required.version = version;
#endif
  TRY(ncclDevCommCreate(comm, &request.required, &made.kernelComm.comm));
#if HAS_PROPERTIES
  *stamp = made.words[0] == NCCL_API_MAGIC ? made.words[1] : 0;
#endif
  return ncclDevCommDestroy(comm, &made.kernelComm.comm);
}

extern "C" int gin_destroy_kernel_comm(ncclComm_t comm, const KernelComm* kernelComm) {
  return ncclDevCommDestroy(comm, &kernelComm->comm);
}

// `which` is a Team of script.h.
extern "C" void gin_query_team(ncclComm_t comm, uint32_t which, TeamShape* shape) {
  const ncclTeam teams[] = {ncclTeamWorld(comm), ncclTeamLsa(comm), ncclTeamRail(comm)};
  const ncclTeam team = teams[which];
  *shape = {team.nRanks, team.rank, team.stride, ncclTeamRankToWorld(comm, team, 0),
            ncclTeamRankToLsa(comm, team, team.rank)};
}

extern "C" int gin_query_properties(ncclComm_t comm, Properties* out) {
  memset(out, -1, sizeof *out);
#if HAS_PROPERTIES
  ncclCommProperties_t properties = NCCL_COMM_PROPERTIES_INITIALIZER;
  TRY(ncclCommQueryProperties(comm, &properties));
  out->rank = properties.rank;
  out->ranks = properties.nRanks;
  out->deviceApi = properties.deviceApiSupport;
  out->backend = properties.ginType;
#endif
#if HAS_CONNECTION_TYPES
  out->railBackend = properties.railedGinType;
  out->lsaTeams = properties.nLsaTeams;
#endif
#if HAS_CUSTOM_STRIDE
  out->minStride = properties.ginMinStride;
  out->fullyConnectable = properties.ginConnectionType == NCCL_GIN_CONNECTION_FULL;
  out->backendListed = properties.ginSupport[properties.railedGinType];
#endif
  return ncclSuccess;
}

// 1 or 0, or -1 if the release cannot be asked.
extern "C" int gin_query_host_puts([[maybe_unused]] ncclComm_t comm) {
#if HAS_CONNECTION_TYPES
  ncclCommProperties_t properties = NCCL_COMM_PROPERTIES_INITIALIZER;
  if (ncclCommQueryProperties(comm, &properties) == ncclSuccess) return properties.hostRmaSupport;
#endif
  return -1;
}
