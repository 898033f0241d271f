/* What the shim keeps for each of the job's threads that it has met. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "profiler/cuda/shim/stacks.h"
#include "util/array.h"
#include "util/text.h"

struct open_range {
    const void *domain;
    size_t name_at; /* in the thread's range_names */
    int64_t start_ns;
    uint64_t id; /* valid in `epoch` */
    unsigned epoch;
};

struct job_thread {
    struct job_thread *next;
    uint32_t id;
    bool announced;
    struct stack_cache stacks;
    _Atomic int64_t submitting_since_ns; /* 0 unless it is in a call that submits work */

    pthread_mutex_t lock; /* of the ranges, which the worker reads too */
    ARRAY_OF(struct open_range) ranges;
    struct text range_names;
    size_t unkept_ranges; /* pushed beyond the depth that is kept */
};

/* NULL when out of memory. */
struct job_thread *thread_self(void);
/* The calling thread's id for a message. Its name is sent the first time. */
uint32_t thread_announce(struct job_thread *self);
void threads_visit(void (*visit)(struct job_thread *thread, void *context), void *context);
