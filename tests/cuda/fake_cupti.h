/* Between the fake CUPTI's tracing and its PC sampling. */
#pragma once

#include <pthread.h>

#include "tests/cuda/fake.h"

extern pthread_mutex_t cupti_lock;

/* With the lock held. */
void sampling_note(const struct fake_work *work);
bool sampling_is_enabled(void);
void sampling_finalize(void);
