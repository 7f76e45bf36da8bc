// What the host may tell the device heap. Rust's view is generated from this file.
#pragma once

// The planted faults that the heap acts out; see `Fault` in Rust.
struct HeapDefects {
  bool overlap, leak, misalign;
};
