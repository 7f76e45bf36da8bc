// The kernel's first argument. Its layout depends on the library's headers, which come first.
#pragma once

struct Session {
  ncclDevComm comm;
  ncclGinBarrierHandle ownWorldBarrier;
  ncclGinBarrierHandle ownRailBarrier;
  ncclLsaBarrierHandle ownLsaBarrier;
  // Stands in for the built-in world barrier in releases that have none.
  ncclGinBarrierHandle fallbackWorldBarrier;
  ncclDevResourceHandle ownBuffer;
};
