// A lock-free allocator over a window, so that kernels can allocate what GIN can send.
//
// The window is cut into units. A unit is a slab of one size class, with a bit for each block, or
// part of a large block. Zeroed memory is an empty heap, and nothing is stored in the blocks.
#pragma once
#include "../abi/defects.h"
#include "../abi/heap.h"
#include "../device/portable.h"

class Heap {
 public:
  static constexpr uint32_t kClasses = 16;
  static constexpr uint64_t kLargestSmall = 3072;

  // `base` is aligned to HEAP_ALIGNMENT, and `bytes` is at least HEAP_HEADER_BYTES.
  DEVICE Heap(void* base, uint64_t bytes, Defects planted = {})
      : header_(static_cast<Header*>(base)), defects(planted) {
    const uint64_t overhead = sizeof(Header) + kPage;
    count_ = bytes > overhead ? (bytes - overhead) / (kUnitBytes + sizeof(Unit)) : 0;
    units_ = reinterpret_cast<Unit*>(header_ + 1);
    const uint64_t records = sizeof(Header) + count_ * sizeof(Unit);
    arena_ = static_cast<char*>(base) + (records + kPage - 1) / kPage * kPage;
  }

  // Each of `lanes` asks for its own size. A block is aligned to the largest power of two that
  // divides its class's size, and a large one to 4096. Null for 0 bytes, or if the heap is full.
  DEVICE char* allocate(device::Lanes lanes, uint64_t bytes) const {
    const bool large = bytes > kLargestSmall;
    char* block = allocateSmall(lanes, large ? 0 : bytes);
    if (large) block = allocateLarge((bytes - 1) / kUnitBytes + 1);
    device::fence();
    PLANTED(*this, heapMisalign, if (block) block += 4);
    return block;
  }

  // Whether `block` points into the part of the heap that blocks come from.
  DEVICE bool contains(const char* block) const {
    return block >= arena_ && block < arena_ + count_ * kUnitBytes;
  }

  // Any thread may free a block, in any later kernel too.
  DEVICE void free(char* block) const {
    PLANTED(*this, heapLeak, return );
    if (!block) return;
    const uint64_t unit = (block - arena_) / kUnitBytes,
                   owner = device::loadAcquire(&units_[unit].owner);
    device::fence();
    if (owner & kLarge) {
      releaseUnits(unit, uint32_t(owner));
      device::add(&header_->largeBlocks, UINT64_MAX);
      return;
    }
    const uint32_t sizeClass = classOfOwner(owner);
    const uint32_t index = uint32_t((block - arena_) % kUnitBytes) / sizeOf(sizeClass);
    device::clearBits(&units_[unit].taken[index / 64], uint64_t{1} << index % 64);
    device::add(&header_->classes[sizeClass].live, UINT64_MAX);
  }

  DEVICE uint64_t largeBlocks() const { return device::loadAcquire(&header_->largeBlocks); }

  // For one thread, while no other uses the heap.
  DEVICE uint64_t smallBlocks() const {
    uint64_t blocks = 0;
    for (uint64_t unit = 0; unit < count_; unit++) blocks += blocksIn(units_[unit]);
    return blocks;
  }

  // Gives empty slabs back, for other sizes to use, and says how many bytes are still held. For one
  // thread, while no other uses the heap.
  DEVICE uint64_t trim() const {
    for (Class& sizeClass : header_->classes) {
      sizeClass.slabs = 0;
      for (uint64_t& link : sizeClass.links) link = 0;
    }
    header_->slabs = 0;
    uint64_t held = 0;
    for (uint64_t index = 0; index < count_; index++) {
      Unit& unit = units_[index];
      for (uint64_t& link : unit.links) link = 0;
      if (unit.owner & kSlab && blocksIn(unit) == 0) unit.owner = 0;
      if (unit.owner & kSlab) enrol(index);
      held += unit.owner ? kUnitBytes : 0;
    }
    return held;
  }

  // The powers of two from 16 and the midpoints between them.
  DEVICE static uint32_t sizeOf(uint32_t sizeClass) {
    return (sizeClass % 2 ? 24 : 16) << sizeClass / 2;
  }

 private:
  static constexpr uint64_t kPage = HEAP_ALIGNMENT;
  static constexpr uint32_t kUnitBytes = 16 << 10;
  static constexpr uint32_t kLinks = 32;
  // A unit's owner is 0, or kLarge and the block's units, or kSlab, its class and its number.
  static constexpr uint64_t kLarge = uint64_t{1} << 63, kSlab = uint64_t{1} << 62;

  // A class's directory is a tree that grows with it. Slab n is linked from slab n / kLinks - 1, or
  // from the class. A link is a unit's index plus 1, and is written once.
  struct Unit {
    uint64_t owner;
    uint64_t taken[kUnitBytes / 16 / 64];
    uint64_t links[kLinks];
  };

  struct Class {
    uint64_t live;  // Only says where to start looking.
    uint64_t slabs;
    uint64_t links[kLinks];
  };

  struct Header {
    uint64_t largeBlocks;
    uint64_t slabs;
    Class classes[kClasses];
  };
  static_assert(sizeof(Header) == HEAP_HEADER_BYTES);

  // Blocks that one search has taken: some bits of one word of a slab.
  struct Claim {
    uint64_t firstOfWord;  // Its offset in the arena.
    uint64_t bits;
  };

  Header* header_;
  Unit* units_;
  char* arena_;
  uint64_t count_;
  Defects defects;

  DEVICE static uint32_t classOfOwner(uint64_t owner) { return owner >> 32 & (kClasses - 1); }
  DEVICE static uint64_t slabOwner(uint32_t sizeClass, uint64_t slab) {
    return kSlab | uint64_t{sizeClass} << 32 | slab;
  }

  DEVICE static uint64_t blocksIn(const Unit& unit) {
    uint64_t blocks = 0;
    for (uint64_t word : unit.taken) blocks += device::countBits(word);
    return blocks;
  }

  // The lanes that want one class form a group, whose first lane searches for all of it.
  DEVICE char* allocateSmall(device::Lanes lanes, uint32_t bytes) const {
    uint32_t sizeClass = 0;
    while (sizeOf(sizeClass) < bytes) sizeClass++;
    PLANTED(*this, heapOverlap, if (sizeClass > 0) sizeClass--);
    const uint64_t self = device::Lanes::alone().mask;
    bool waiting = bytes > 0;
    uint64_t group = lanes.where(waiting);
    for (uint32_t bit = 1; bit < kClasses; bit *= 2) {
      const uint64_t set = lanes.where(sizeClass & bit);
      group &= sizeClass & bit ? set : ~set;
    }
    if (!waiting) group = self;

    uint64_t* live = &header_->classes[sizeClass].live;
    const bool first = waiting && device::rankAmong(group) == 0;
    const uint64_t before = first ? device::add(live, device::countBits(group)) : 0;
    const uint64_t hint = lanes.from(device::lowestBit(group), before) + device::rankAmong(group);

    char* block = nullptr;
    for (uint64_t left; (left = lanes.where(waiting)) != 0;) {
      group = waiting ? group & left : self;
      const uint32_t leader = device::lowestBit(group), rank = device::rankAmong(group);
      Claim found{};
      if (waiting && rank == 0) found = search(sizeClass, hint, device::countBits(group));
      found = {lanes.from(leader, found.firstOfWord), lanes.from(leader, found.bits)};
      if (waiting && found.bits == 0) {
        device::add(live, UINT64_MAX);
        waiting = false;
      } else if (waiting && rank < device::countBits(found.bits)) {
        for (uint32_t i = 0; i < rank; i++) found.bits &= found.bits - 1;
        block = arena_ + found.firstOfWord + device::lowestBit(found.bits) * sizeOf(sizeClass);
        waiting = false;
      }
    }
    return block;
  }

  // Takes up to `wanted` blocks, looking first at the `hint`th of the class. In a heap that is only
  // growing, that block is free and no other thread looks there.
  DEVICE Claim search(uint32_t sizeClass, uint64_t hint, uint32_t wanted) const {
    if (count_ == 0) return {};
    const uint32_t perSlab = kUnitBytes / sizeOf(sizeClass);
    const uint64_t first = hint / perSlab % count_;
    Claim found = take(sizeClass, find(sizeClass, first, true), hint % perSlab, wanted);
    const uint64_t slabs = found.bits ? 0 : device::loadAcquire(&header_->classes[sizeClass].slabs);
    for (uint64_t i = 1; i <= slabs && !found.bits; i++) {
      found = take(sizeClass, find(sizeClass, (first + i) % slabs, false), 0, wanted);
    }
    for (uint64_t slab = 0, link = 1; link && !found.bits; slab++) {
      link = find(sizeClass, slab, true);
      found = take(sizeClass, link, 0, wanted);
    }
    return found;
  }

  // From the slab that `link` names, if any, starting at block `start`.
  DEVICE Claim take(uint32_t sizeClass, uint64_t link, uint32_t start, uint32_t wanted) const {
    const uint32_t size = sizeOf(sizeClass), blocks = kUnitBytes / size, words = (blocks + 63) / 64;
    for (uint32_t i = 0; link && i < words; i++) {
      const uint32_t word = (start / 64 + i) % words, inWord = blocks - 64 * word;
      const uint64_t valid = inWord < 64 ? (uint64_t{1} << inWord) - 1 : UINT64_MAX;
      uint64_t* taken = &units_[link - 1].taken[word];
      for (uint64_t vacant = valid & ~device::loadAcquire(taken); vacant;) {
        const uint64_t later = vacant & UINT64_MAX << start % 64, choice = later ? later : vacant;
        uint64_t rest = choice;
        for (uint32_t n = 0; n < wanted && rest; n++) rest &= rest - 1;
        const uint64_t bits = choice ^ rest, before = device::setBits(taken, bits);
        if (bits & ~before) return {(link - 1) * kUnitBytes + word * 64 * size, bits & ~before};
        vacant = valid & ~before;
      }
    }
    return {};
  }

  // The link to a slab, or 0. With `grow`, the slab and those above it are added if they can be.
  DEVICE uint64_t find(uint32_t sizeClass, uint64_t slab, bool grow) const {
    uint32_t depth = 0;
    for (uint64_t above = slab; above >= kLinks; above = above / kLinks - 1) depth++;
    for (uint64_t* links = header_->classes[sizeClass].links;; depth--) {
      uint64_t step = slab;
      for (uint32_t i = 0; i < depth; i++) step = step / kLinks - 1;
      uint64_t link = device::loadAcquire(&links[step % kLinks]);
      if (!link && grow) link = addSlab(sizeClass, step, &links[step % kLinks]);
      if (link > count_) return 0;  // The heap was overwritten, or never zeroed.
      if (!link || depth == 0) return link;
      links = units_[link - 1].links;
    }
  }

  // Threads that want the same slab claim under one name, so they mostly settle on one unit. If
  // they have claimed several, the link decides and the rest go back.
  DEVICE uint64_t addSlab(uint32_t sizeClass, uint64_t slab, uint64_t* link) const {
    const uint64_t name = slabOwner(sizeClass, slab), start = device::loadAcquire(&header_->slabs);
    for (uint64_t i = 0; i < count_ && !device::loadAcquire(link); i++) {
      const uint64_t unit = (start + i) % count_;
      uint64_t owner = device::loadAcquire(&units_[unit].owner);
      if (owner == 0) owner = device::compareAndSwap(&units_[unit].owner, 0, name);
      if (owner != 0 && owner != name) continue;
      device::storeMax(&header_->classes[sizeClass].slabs, slab + 1);
      device::fence();
      const uint64_t earlier = device::compareAndSwap(link, 0, unit + 1);
      if (earlier == 0) device::add(&header_->slabs, 1);
      if (earlier != 0 && earlier != unit + 1) device::compareAndSwap(&units_[unit].owner, name, 0);
    }
    return device::loadAcquire(link);
  }

  // Makes a slab the next of its class, while trimming.
  DEVICE void enrol(uint64_t unit) const {
    const uint32_t sizeClass = classOfOwner(units_[unit].owner);
    Class& directory = header_->classes[sizeClass];
    const uint64_t slab = directory.slabs++;
    uint64_t* links = slab < kLinks ? directory.links
                                    : units_[find(sizeClass, slab / kLinks - 1, false) - 1].links;
    links[slab % kLinks] = unit + 1;
    units_[unit].owner = slabOwner(sizeClass, slab);
    header_->slabs++;
  }

  // Large blocks come from the top, and slabs from the bottom.
  DEVICE char* allocateLarge(uint64_t units) const {
    uint64_t vacant = 0;
    for (uint64_t unit = count_; unit-- > 0;) {
      vacant = device::loadAcquire(&units_[unit].owner) == 0 ? vacant + 1 : 0;
      if (vacant < units) continue;
      uint64_t held = 0;
      while (held < units && !device::compareAndSwap(&units_[unit + held].owner, 0, kLarge | units))
        held++;
      if (held == units) {
        device::add(&header_->largeBlocks, 1);
        return arena_ + unit * kUnitBytes;
      }
      releaseUnits(unit, held);
      vacant = held;
    }
    return nullptr;
  }

  DEVICE void releaseUnits(uint64_t first, uint64_t units) const {
    for (uint64_t unit = first; unit < first + units && unit < count_; unit++)
      device::storeRelaxed(&units_[unit].owner, 0);
  }
};
