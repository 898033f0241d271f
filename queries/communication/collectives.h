/* Communication activities, and which of them on different devices are one collective. */
#pragma once

#include "queries/query.h"

struct operation {
    const char *name, *words;
    bool equal_sizes; /* every rank passes the same size */
    /* Bus bandwidth is algorithm bandwidth times `trips`, and times (n - 1) / n if `shared`. */
    int trips;
    bool shared;
};

struct collective {
    const struct collective_row *row;
    const struct operation *operation;
    int64_t bytes, group_size; /* 0 if unknown */
    uint64_t group;            /* a hash of the process group; 0 if unknown */
    uint64_t signature;        /* equal for activities that could be one collective */
    int64_t end_ns;            /* on the common clock */
    bool first;                /* of its device since profiling started */
    bool matched;              /* with one on every other device of its group */
    /* If matched: */
    bool last;           /* it arrived last, and so ran for the shortest time */
    int64_t transfer_ns; /* that time */
    int64_t wait_ns;     /* how long it waited for the last one, less the profiler's part */
    int64_t caused_ns;   /* if last: the mean wait of the others */
};

/* Starts zeroed. */
struct collectives {
    ARRAY_OF(struct collective) all;
    int64_t devices;        /* that communicate */
    int64_t matched;        /* activities */
    int64_t lonely;         /* unmatched activities whose partners should be here */
    int64_t judged;         /* collectives whose waits count */
    int64_t profiler_ns;    /* waiting that the profiler caused */
    int64_t clock_shift_ns; /* the largest by which a device's clock had to be moved */
};

/* Needs DEVICES, COLLECTIVES and STEPS. Free `found->all` even after a failure. */
void collectives_match(struct query *query, struct collectives *found);
