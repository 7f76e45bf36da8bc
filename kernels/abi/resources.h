// A release-independent form of the host API's structs. Rust's view is generated from this file.
#pragma once
#include <stdint.h>

enum class Connection : uint32_t {
  None,
  Full,
  Forced,  // Full, asked for through the deprecated ginForceEnable.
  Rail,
  Stride,      // Ranks a multiple of `stride` apart.
  Neighbours,  // The next rank and the one before, asked for as an array.
};

// What a communicator is configured with. False and 0 keep the library's default.
struct CommOptions {
  bool nonBlocking;
  bool alwaysAsks;  // Whether a call is complete, even after one that returned ncclSuccess.
  bool sharesWithSplits;
  bool sharesWithShrinks;
  bool copyEngines;  // Collectives use no blocks of the GPU where they can.
  int32_t hostContexts;
  int32_t hostSignals;
  int32_t trafficClass;
};

// What a devComm is asked to provide.
struct Resources {
  Connection connection;
  int32_t stride;
  int32_t contexts;
  int32_t signals;
  int32_t counters;
  bool exclusive;
  int32_t queueDepth;
  int32_t trafficClass;  // 0 keeps the default.
  int32_t backend;       // An ncclGinType_t; 0 takes any.
  bool weakOnly;
  bool noVaSignals;
  bool runtimeVersion;
  bool uninitialised;  // As if the initializer macro had not been used.

  int32_t hybridBarriers;
  int32_t lsaBarriers;
  int32_t railBarriers;
  int32_t worldBarriers;

  // Through the resource requirement list.
  int32_t ownBarriers;
  int32_t ownSignals;
  int32_t ownCounters;
  uint64_t ownBufferBytes;
  uint64_t ownBufferAlign;
};

// What a devComm turned out to provide.
struct Granted {
  int32_t contexts;
  int32_t lsaSize;
  int32_t backend;
  uint32_t firstOwnSignal;
  uint32_t firstOwnCounter;
};

// A field that the release does not report is -1.
struct Properties {
  int32_t rank;
  int32_t ranks;
  int32_t deviceApi;
  int32_t backend;
  int32_t railBackend;
  int32_t lsaTeams;
  int32_t minStride;
  int32_t fullyConnectable;
  int32_t backendListed;  // Whether the list of supported backends has `railBackend`.
};

// A team as the host API reports it.
struct TeamShape {
  int32_t size;
  int32_t rank;
  int32_t stride;
  int32_t worldRankOfFirst;
  int32_t lsaRankOfSelf;
};
