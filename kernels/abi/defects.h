// The planted faults that device code acts out. Rust's view is generated from this file.
#pragma once

// All false, unless the reference's `faults` module sets one. `Fault` in Rust describes each.
struct Defects {
  bool contextAlias, noopWait, noopBarrier, noopFence, noopReset, stuckShadow, ignoreBits;
  bool hideTimeout, spillDescriptor, skewPointer, byteSymPtr, neverCombine;
  bool lostEntrySync, lostExitSync, lostBarrierSync, relaxedWait, narrowOffset;
  bool alwaysCombine, emptyMovesByte, cutAtEdge, setAdds, unitStride, ignoreMask, firstValue;
  bool looseCompare, unsignedCompare, ignoreTeamStride, samePart;
  bool heapOverlap, heapLeak, heapMisalign;
};

// Runs the statement if `defect` is planted in `holder`: a devComm, a window or a heap. The code is
// correct without these lines, so skip them when reading it.
#define PLANTED(holder, defect, ...) \
  do {                               \
    if ((holder).defects.defect) {   \
      __VA_ARGS__;                   \
    }                                \
  } while (false)
