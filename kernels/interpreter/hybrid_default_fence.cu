// The hybrid barrier's session, with no fence argument.
#include "barriers.h"

HANDLER(hybrid_default_fence) { syncHybrid<Form::DefaultFence>(call); }
