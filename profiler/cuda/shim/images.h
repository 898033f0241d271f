/* Hands GPU code that may have source lines to the collector. Any thread may call these. */
#pragma once

#include <stddef.h>

/* What the job gave the driver to load: a cubin, a fat binary, its wrapper, or PTX. */
void image_loaded(const void *image);
/* A cubin that CUPTI shows at each launch. It also covers code compiled from PTX. */
void image_launched(const void *cubin, size_t size);
