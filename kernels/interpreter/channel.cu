// Steps on the reference's proxy channel, which has requests that GIN has not.
#include "call.h"

#if HAS_CHANNEL

// A record holds an atomic's operand and what it compares with; what is fetched replaces the first.
// Of a scalar get it holds the value, and how many threads shared the transfer.
DEVICE_OUTLINED void request(const Call& call) {
  const Step& step = call.step;
  const reference::Channel channel(call.kernelComm.comm, step.context);
  const ncclWindow_t window = windowOf(step.dst.window);
  call.forEachRecord([&](uint64_t index, Record& record) {
    const size_t offset = step.dst.offset + index * step.stride;
    if (step.code == Code::GetScalar) {
      const reference::Scalar got =
          channel.getScalar(call.lanes(), step.peer, window, offset, step.bytes);
      record = {got.value, got.sharers};
    } else if (step.fetch) {
      record.first = channel.fetchAtomic(step.peer, window, offset, step.bytes, step.atomic,
                                         record.first, record.second);
    } else {
      channel.atomic(step.peer, window, offset, step.bytes, step.atomic, record.first,
                     record.second);
    }
  });
}

DEVICE_OUTLINED void control(const Call& call) {
  const reference::Channel channel(call.kernelComm.comm, call.step.context);
  if (call.step.code == Code::Order) channel.fence();
  if (call.step.code == Code::Quiet) channel.quiet();
  if (call.step.code == Code::MakeVisible) channel.makeVisible();
  if (call.step.code == Code::Exit) channel.exit(call.step.value);
}

#endif

HANDLER(channel) {
#if HAS_CHANNEL
  if (call.step.code == Code::Atomic || call.step.code == Code::GetScalar) return request(call);
  if (device::thread() < call.step.lanes) control(call);
#else
  call.unsupported();
#endif
}
