// The actions that a put can carry, and how each fills in a descriptor.
#pragma once
#include "channel.h"

namespace reference {

DEVICE uint64_t placeIn(ncclWindow_t window, size_t offset) {
  PLANTED(*window, narrowOffset, offset = uint32_t(offset));
  return placeOf(window->region, offset);
}

template <Strength S>
DEVICE void attachSignal(const ncclDevComm& comm, Descriptor& d, ncclWindow_t window, size_t where,
                         uint64_t addend) {
  d.strong = S == Strength::Default ? comm.strongByDefault : S == Strength::Strong;
  d[Operand::Cell] = window ? placeIn(window, where) : placeOf(0, where + 1);
  d[Operand::Addend] = addend;
}

template <Strength S>
struct SignalAdd {
  ncclGinSignal_t signal;
  uint64_t value;
  DEVICE void attach(const ncclDevComm& comm, Descriptor& d) const {
    attachSignal<S>(comm, d, nullptr, signal, value);
  }
};

template <Strength S>
struct SignalInc {
  ncclGinSignal_t signal;
  DEVICE void attach(const ncclDevComm& comm, Descriptor& d) const {
    attachSignal<S>(comm, d, nullptr, signal, 1);
  }
};

template <Strength S>
struct VaSignalAdd {
  ncclWindow_t signalWindow;
  size_t signalOffset;
  uint64_t value;
  DEVICE void attach(const ncclDevComm& comm, Descriptor& d) const {
    attachSignal<S>(comm, d, signalWindow, signalOffset, value);
  }
};

template <Strength S>
struct VaSignalInc {
  ncclWindow_t signalWindow;
  size_t signalOffset;
  DEVICE void attach(const ncclDevComm& comm, Descriptor& d) const {
    attachSignal<S>(comm, d, signalWindow, signalOffset, 1);
  }
};

}  // namespace reference

struct ncclGin_None {
  DEVICE void attach(const ncclDevComm&, reference::Descriptor&) const {}
};

struct ncclGin_CounterInc {
  ncclGinCounter_t counter;
  DEVICE void attach(const ncclDevComm&, reference::Descriptor& d) const {
    d[Operand::Notify] = uint64_t{counter} + 1;
  }
};

using ncclGin_WeakCounterInc = ncclGin_CounterInc;
using ncclGin_SignalInc = reference::SignalInc<Strength::Default>;
using ncclGin_SignalAdd = reference::SignalAdd<Strength::Default>;
using ncclGin_StrongSignalInc = reference::SignalInc<Strength::Strong>;
using ncclGin_StrongSignalAdd = reference::SignalAdd<Strength::Strong>;
using ncclGin_WeakSignalInc = reference::SignalInc<Strength::Weak>;
using ncclGin_WeakSignalAdd = reference::SignalAdd<Strength::Weak>;
using ncclGin_VASignalInc = reference::VaSignalInc<Strength::Default>;
using ncclGin_VASignalAdd = reference::VaSignalAdd<Strength::Default>;
using ncclGin_StrongVASignalInc = reference::VaSignalInc<Strength::Strong>;
using ncclGin_StrongVASignalAdd = reference::VaSignalAdd<Strength::Strong>;
using ncclGin_WeakVASignalInc = reference::VaSignalInc<Strength::Weak>;
using ncclGin_WeakVASignalAdd = reference::VaSignalAdd<Strength::Weak>;
