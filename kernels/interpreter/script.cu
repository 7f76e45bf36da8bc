// The interpreter. Each block runs its own list of steps, each a call of the device API or a check.
#include "../device/read_cell.h"
#include "guards.h"
#include "handlers.h"
#include "timed_loop.h"

KERNEL gin_run_script(KERNEL_CONSTANT KernelComm kernelComm, KERNEL_CONSTANT Launch launch) {
  BLOCK_SHARED Scratch scratch;
  const uint32_t block = device::block();
  const bool first = device::thread() == 0;
  if (block == launch.blocks) {
    if (first) watch(kernelComm.comm, launch);
    return;
  }
  uint32_t loans = 0;
  if (first) layGuards(scratch, loans);
  device::syncBlock();
  for (uint32_t index = launch.starts[block]; index < launch.starts[block + 1]; index++) {
    const Step step = launch.steps[index];
    if (first) noteStep(launch.notes[block], index, step);
    performOrLoop(Call{kernelComm, step, launch.outcomes[index], scratch});
    if (step.form == Form::AllArguments) {
      if (first) {
        launch.outcomes[index].guardBroken = guardsAreBroken(scratch, loans);
        layGuards(scratch, ++loans);
      }
      device::syncBlock();
    }
  }
  if (first) noteFinished(launch);
}
