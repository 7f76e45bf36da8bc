// A session of the barrier that works both within a node and over the network.
#include "barriers.h"

HANDLER(hybrid_barrier) { syncHybrid<Form::Plain>(call); }
