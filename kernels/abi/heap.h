// What the device heap needs of its memory. Rust's view is generated from this file.
#pragma once
#include <stdint.h>

const uint64_t HEAP_ALIGNMENT = 4096;
// Even a heap with no room for a block has its header.
const uint64_t HEAP_HEADER_BYTES = 4368;
