/* The work that an operator's arguments imply, and what a device could do at best. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum precision {
    PRECISION_OTHER,
    PRECISION_FP32,
    PRECISION_TF32,
    PRECISION_16_BIT,
    PRECISION_8_BIT,
    PRECISION_COUNT
};

/* Of one call. Zero stands for unknown. */
struct operator_work {
    double flops;
    double bytes; /* each input read once and the output written once */
    enum precision precision;
    const char *type; /* of the main input; lasts as long as the attributes */
};

/* The size of an element of a type as PyTorch names it; 0 if unknown. */
double type_bytes(const char *type);
struct operator_work operator_work(const char *name, const json_t *attributes);

/* From the vendors' data sheets, without sparsity. Zero stands for unknown. */
struct device_peak {
    const char *words;
    double gigabytes_per_second;
    double teraflops[PRECISION_COUNT];
};

/* NULL for a device that is not known. */
const struct device_peak *device_peak(const char *name);
