/* Turns CUPTI's activity records into messages. */
#pragma once

#include "profiler/cuda/shim/libraries.h"

CUptiResult activities_enable(void);
void activities_disable(void);
/* Has CUPTI hand over its finished records; with `all`, the unfinished too, which count as lost. */
void activities_flush(bool all);
/* Drops what starts after this time, until activities are next enabled. */
void activities_keep_until(int64_t time_ns);
