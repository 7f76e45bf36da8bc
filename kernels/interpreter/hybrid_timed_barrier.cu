// The hybrid barrier's session, with a time limit.
#include "barriers.h"

FAMILY(hybrid_timed_barrier) { syncHybrid<Form::Timed>(call); }
