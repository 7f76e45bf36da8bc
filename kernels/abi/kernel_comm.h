// The kernel's first argument: a devComm, and the handles that were made with it. Its layout
// depends on the library's headers, which come first.
#pragma once

struct KernelComm {
  ncclDevComm comm;
  ncclGinBarrierHandle ownWorldBarrier;
  ncclGinBarrierHandle ownRailBarrier;
  ncclLsaBarrierHandle ownLsaBarrier;
  // Stands in for the built-in world barrier in releases that have none.
  ncclGinBarrierHandle fallbackWorldBarrier;
  ncclDevResourceHandle ownBuffer;
};
