// The hybrid barrier's session, with a time limit.
#include "barriers.h"

HANDLER(hybrid_timed_barrier) { syncHybrid<Form::Timed>(call); }
