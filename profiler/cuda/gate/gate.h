/*
 * The gate stands between a job and the CUDA driver, in a preloaded library. CUPTI can be attached
 * and detached safely only while no thread is inside the driver; closing the gate brings that
 * about. This is the interface that the shim gets from stallscope_gate().
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GATE_CONTEXT_LIMIT 64

enum gate_result {
    GATE_CLOSED,
    GATE_BUSY,      /* a thread stayed inside the driver */
    GATE_CAPTURING, /* a stream capture is under way */
};

/* Called on a job's thread, outside the driver. They may block. */
struct gate_hooks {
    void (*context_ending)(void);
    void (*neighbour_starting)(const char *call);
    void (*code_loaded)(const void *image);
    void (*exiting)(void); /* the main thread is in exit(), and no exit handler has run yet */
};

struct gate {
    size_t size;
    /*
     * Holds each thread at its next call, and waits for those inside to leave: `wait_ns` in all,
     * and `hold_ns` once a thread is held. Whatever the result, call open() next. One thread may do
     * this.
     */
    enum gate_result (*close)(int64_t wait_ns, int64_t hold_ns);
    void (*open)(void);
    /* When the first thread was held at this closing, or 0 if none has been. */
    int64_t (*held_since)(void);
    /* Whether a held thread ever ran out of patience and went in while the gate was closed. */
    bool (*breached)(void);
    /* Whether the calling thread is in a call that came through the gate. */
    bool (*inside)(void);
    /* Lets the calling thread's own calls pass unseen, or stops doing so. */
    void (*exempt)(bool exempt);
    /* Launches, copies and memsets so far. */
    uint64_t (*submissions)(void);
    /* Copies out the contexts that were given work. Over GATE_CONTEXT_LIMIT: some are missing. */
    size_t (*contexts)(void *contexts[GATE_CONTEXT_LIMIT]);
    /* A bit for the ordinal of each device that was given work. */
    uint64_t (*devices)(void);
    /* Whether a neighbour has used CUPTI, even before there were hooks. */
    bool (*has_neighbour)(void);
    void (*set_hooks)(const struct gate_hooks *hooks);
};

const struct gate *stallscope_gate(void);
