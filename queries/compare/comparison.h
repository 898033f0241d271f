/* What the two ways of comparing share. Each array of two is indexed by enum side. */
#pragma once

#include "queries/query.h"

enum side {
    BEFORE,
    AFTER,
    SIDES
};

/* A kernel on both sides: for each step, or in all. */
struct kernel_change {
    const char *name;
    double calls[SIDES], ns[SIDES], squares[SIDES];
    double change_ns; /* its part of the whole change */
};

struct comparison {
    struct query sides[SIDES]; /* the result is built in sides[AFTER] */
    struct intern names;       /* a name's id is 1 + its index in `kernels` */
    ARRAY_OF(struct kernel_change) kernels;
    double ns[SIDES]; /* the figure that is compared */
    double noise_ns;  /* half of the 95% interval of the difference; negative if unknown */
};

/* A difference of independent means, built up term by term, as in Welch's test. */
struct noise {
    double variance, spread;
    bool known;
};

/* Adds a term: `weight` times a mean of `count` values whose sample variance is `variance`. */
void noise_add(struct noise *noise, double weight, double variance, double count);
/* Half of the 95% interval; negative if no term had two values. */
double noise_margin(const struct noise *noise);

/* The entry for a kernel, by its name on one side. NULL after a failure. */
struct kernel_change *comparison_kernel(struct comparison *comparison, enum side side,
                                        int64_t name);

/* Each fills the figure, its noise and the kernels, and adds fields of its own. False if the two
 * sides cannot be compared that way. */
bool compare_steps(struct comparison *comparison);
bool compare_calls(struct comparison *comparison);
