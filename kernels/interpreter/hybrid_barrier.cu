// A session of the barrier that works both within a node and over the network.
#include "barriers.h"

FAMILY(hybrid_barrier) { syncHybrid<Form::Plain>(call); }
