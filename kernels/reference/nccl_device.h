// The reference implementation of GIN's device API, under NCCL's names.
#pragma once
#include "barrier.h"
#include "core.h"
#include "gin.h"
#include "gin_c.h"
#include "more_coops.h"
