// Each cooperative call, made by a block whose threads are out of step. Some come late, with work
// that the call must cover. Some leave early, and at once rely on what the call has done.
#include "case_kernel.h"
#include "uneven.h"

// The scaffolding of these kernels uses one thread, so that only the call under test synchronises.
DEVICE void putAlone(ncclGin gin, Peer own, Span dst, Span src, Awaited done) {
  gin.put(ncclTeamWorld(gin.comm), own, dst.window, dst.offset, src.window, src.offset, dst.bytes,
          ncclGin_SignalInc{done.id});
}

DEVICE void checkOnArrival(ncclGin gin, Awaited done, Arrives dst) {
  device::syncBlock();
  if (device::thread() != 0) return;
  done.note();
  gin.waitSignal(ncclCoopThread(), done.id, done.value);
  dst.check(ncclCoopThread());
}

CASE_KERNEL(block_put, Peer own, Written src, Written rewritten, Arrives dst, Awaited done) {
  const ncclGin gin(comm, context);
  followersComeLate();
  src.fill(ncclCoopCta());
  gin.put(ncclTeamWorld(comm), own, dst.window, dst.offset, src.window, src.offset, dst.bytes,
          ncclGin_SignalInc{done.id}, ncclGin_None{}, SlowLeader());
  if (isLast()) {
    gin.flush(ncclCoopThread());
    rewritten.fill(ncclCoopThread());
  }
  checkOnArrival(gin, done, dst);
}

// A late thread's put, which the block's strong signal `done` must then cover.
template <typename Send>
DEVICE void sendAfterLatePut(ncclGin gin, Peer own, Span src, Arrives dst, Awaited done,
                             Send send) {
  followersComeLate();
  if (isMiddle())
    gin.put(ncclTeamWorld(gin.comm), own, dst.window, dst.offset, src.window, src.offset,
            dst.bytes);
  send();
  if (!isMiddle()) return;
  done.note();
  gin.waitSignal(ncclCoopThread(), done.id, done.value);
  dst.check(ncclCoopThread());
}

CASE_KERNEL(block_put_value, Peer own, Span src, Arrives dst, Awaited done, uint64_t value,
            Arrives word, Awaited after) {
  const ncclGin gin(comm, context);
  const ncclTeam world = ncclTeamWorld(comm);
  sendAfterLatePut(gin, own, src, dst, done, [&] {
    gin.putValue(world, own, word.window, word.offset, value, ncclGin_SignalInc{done.id},
                 SlowLeader());
  });
  if (!isLast()) return;
  gin.signal(world, own, ncclGin_SignalInc{after.id});
  gin.waitSignal(ncclCoopThread(), after.id, after.value);
  word.check(ncclCoopThread());
}

CASE_KERNEL(block_signal, Peer own, Span src, Arrives dst, Awaited done, Answer kept) {
  // Some releases write past the descriptor, which other cases are about.
  BLOCK_SHARED ncclGinDescriptorSmem descriptors[2];
  volatile uint64_t& firstWord = *reinterpret_cast<uint64_t*>(descriptors);
  const ncclGin gin(comm, context);
  sendAfterLatePut(gin, own, src, dst, done, [&] {
    gin.signal(ncclTeamWorld(comm), own, ncclGin_SignalInc{done.id}, SlowLeader(),
               ncclGin_DescriptorSmem{descriptors});
  });
  if (isLast()) firstWord = 12345;
  device::syncBlock();
  if (isLast()) kept.give(firstWord);
}

CASE_KERNEL(block_get, Peer own, Span src, Holds old, Holds fetched, Completion landed) {
#if HAS_GET
  const ncclGin gin(comm, context);
  followersComeLate();
  old.check(ncclCoopCta());
  gin.get(ncclTeamWorld(comm), own, src.window, src.offset, fetched.window, fetched.offset,
          src.bytes, SlowLeader());
  if (isLast()) {
    landed.note();
    gin.flush(ncclCoopThread());
    fetched.check(ncclCoopThread());
  }
  device::syncBlock();
  if (device::thread() == 0) gin.flush(ncclCoopThread());
#endif
}

// Hours, so that the case's own deadline comes first.
constexpr uint64_t kPatientCycles = uint64_t{1} << 46;

CASE_KERNEL(block_flush, bool timed, Peer own, Written src, Arrives dst, Awaited done,
            Completion sent) {
  const ncclGin gin(comm, context);
  followersComeLate();
  if (isLast()) putAlone(gin, own, dst, src, done);
  if (isLast()) sent.note();
  if (!timed) gin.flush(SlowLeader());
#if HAS_TIMED_WAITS
  if (timed) gin.flush(SlowLeader(), kAcquire, ncclGin_None{}, kPatientCycles);
#endif
  src.fill(ncclCoopCta());
  checkOnArrival(gin, done, dst);
}

#if HAS_GET
// A request that is already complete, which is what a thread finds that looks too soon.
DEVICE ncclGinRequest_t& completedRequest(ncclGin gin, Peer own) {
  BLOCK_SHARED ncclGinRequest_t request;
  if (device::thread() == 0) gin.flushAsync(ncclTeamWorld(gin.comm), own, &request);
  device::syncBlock();
  return request;
}
#endif

CASE_KERNEL(block_flush_async, Peer own, Written src, Arrives dst, Awaited done, Completion sent) {
#if HAS_GET
  const ncclGin gin(comm, context);
  ncclGinRequest_t& request = completedRequest(gin, own);
  followersComeLate();
  if (isLast()) putAlone(gin, own, dst, src, done);
  gin.flushAsync(ncclTeamWorld(comm), own, &request, SlowLeader());
  if (isLast()) {
    sent.note();
    gin.wait(request);
    src.fill(ncclCoopThread());
  }
  checkOnArrival(gin, done, dst);
#endif
}

CASE_KERNEL(block_wait_request, bool timed, Peer own, Written src, Arrives dst, Awaited done,
            Completion sent) {
#if HAS_GET
  const ncclGin gin(comm, context);
  ncclGinRequest_t& request = completedRequest(gin, own);
  followersComeLate();
  if (isLast()) {
    putAlone(gin, own, dst, src, done);
    gin.flushAsync(ncclTeamWorld(comm), own, &request);
    sent.note();
  }
  if (!timed) gin.wait(request, SlowLeader());
#if HAS_TIMED_WAITS
  if (timed) gin.wait(request, SlowLeader(), ncclGin_None{}, kAcquire, kPatientCycles);
#endif
  src.fill(ncclCoopCta());
  checkOnArrival(gin, done, dst);
#endif
}

// In the waits below the cell starts at its awaited value, and a late thread resets it.

CASE_KERNEL(block_wait_counter, bool timed, Peer own, Written src, Arrives dst, Awaited done,
            Awaited sent) {
  const ncclGin gin(comm, context);
  followersComeLate();
  if (isLast()) {
    gin.resetCounter(sent.id);
    gin.put(ncclTeamWorld(comm), own, dst.window, dst.offset, src.window, src.offset, dst.bytes,
            ncclGin_SignalInc{done.id}, ncclGin_CounterInc{sent.id});
    sent.note();
  }
  if (!timed) gin.waitCounter(SlowLeader(), sent.id, sent.value);
#if HAS_TIMED_WAITS
  if (timed) gin.waitCounter(SlowLeader(), sent.id, sent.value, 56, kAcquire, kPatientCycles);
#endif
  src.fill(ncclCoopCta());
  checkOnArrival(gin, done, dst);
}

CASE_KERNEL(block_wait_signal, bool timed, Peer own, Span src, Arrives dst, Awaited done) {
  const ncclGin gin(comm, context);
  followersComeLate();
  if (isLast()) {
    gin.resetSignal(done.id);
    putAlone(gin, own, dst, src, done);
    done.note();
  }
  if (!timed) gin.waitSignal(SlowLeader(), done.id, done.value);
#if HAS_TIMED_WAITS
  if (timed) gin.waitSignal(SlowLeader(), done.id, done.value, 64, kAcquire, kPatientCycles);
#endif
  dst.check(ncclCoopCta());
}

CASE_KERNEL(block_wait_va_signal, bool timed, Peer own, Span src, Arrives dst, Awaited done) {
#if HAS_VA_SIGNALS
  const ncclGin gin(comm, context);
  followersComeLate();
  if (isLast()) {
    gin.resetSignal(done.window, done.offset);
    gin.put(ncclTeamWorld(comm), own, dst.window, dst.offset, src.window, src.offset, dst.bytes,
            ncclGin_VASignalInc{done.window, done.offset});
    done.note();
  }
  if (!timed) gin.waitSignal(SlowLeader(), done.window, done.offset, done.value);
#if HAS_TIMED_WAITS
  if (timed)
    gin.waitSignal(SlowLeader(), done.window, done.offset, done.value, 64, kAcquire,
                   kPatientCycles);
#endif
  dst.check(ncclCoopCta());
#endif
}

CASE_KERNEL(block_meet_shadow, Peer own, Span src, Arrives dst, Awaited done) {
  const ncclGin gin(comm, context);
  followersComeLate();
  if (isLast()) {
    gin.increaseSignalShadow(done.id, 1);
    putAlone(gin, own, dst, src, done);
    done.note();
  }
  gin.waitSignalMeetShadow(SlowLeader(), done.id);
  dst.check(ncclCoopCta());
}

// A late thread raises the shadow to 1, and the signal to 2.
template <typename Group>
DEVICE void followShadow(Group coop, ncclGin gin, Peer own, Awaited done, Answer leadersDelta,
                         Answer before, Answer delta) {
  followersComeLate();
  if (isLast()) {
    gin.increaseSignalShadow(done.id, 1);
    gin.signal(ncclTeamWorld(gin.comm), own, ncclGin_SignalAdd{done.id, done.value});
    done.note();
    gin.waitSignal(ncclCoopThread(), done.id, done.value);
  }
  uint64_t seenBefore, seenDelta;
  gin.waitSignalFollowShadow(coop, done.id, uint64_t{1}, &seenBefore, &seenDelta);
  if (device::thread() == 0) leadersDelta.give(seenDelta);
  if (!isLast()) return;
  before.give(seenBefore);
  delta.give(seenDelta);
}

CASE_KERNEL(block_follow_shadow, bool slowLeader, Peer own, Awaited done, Answer leadersDelta,
            Answer before, Answer delta) {
  const ncclGin gin(comm, context);
  slowLeader ? followShadow(SlowLeader(), gin, own, done, leadersDelta, before, delta)
             : followShadow(SlowFollowers(), gin, own, done, leadersDelta, before, delta);
}
