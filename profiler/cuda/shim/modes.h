/* The worker's two ways of running. Each returns when the shim has nothing more to do. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Opens the windows that the collector asks for. */
void windows_serve(void);

/* Attaches while the driver starts, on the job's thread. Factor 0 takes no stall samples. */
bool full_attach(uint32_t factor);
void full_serve(void);
