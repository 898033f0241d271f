/*
 * A fake driver and CUPTI, for testing the shim without a GPU. They do what the real ones were
 * measured to do, and abort where the real ones crash, hang or corrupt a capture. A kernel takes as
 * many nanoseconds as its first parameter says, and each device runs one thing at a time.
 *
 * Faults, from the environment: FAKE_NO_PERMISSION, FAKE_CUPTI_TAKEN, FAKE_STALE_GRAPH_IDS,
 * FAKE_LOST_RECORDS, FAKE_LOW_MEMORY. FAKE_LOG names a file that gets a line at each attach and
 * detach.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <cupti.h>

#define FAKE_DEVICES 2
#define FAKE_FOREVER UINT64_MAX /* a kernel that runs until fake_release() */

struct CUctx_st {
    int device;
};

struct CUmod_st {
    const void *image;
};

struct CUfunc_st {
    const char *name;
    CUmodule module;
};

struct fake_work {
    CUfunction function; /* NULL for a copy to the device */
    int device;
    uint32_t graph;
    uint64_t bytes;
    int64_t start_ns, end_ns;
};

/* CUPTI's hooks in the driver, while it is attached. */
struct fake_tool {
    void (*call)(CUpti_CallbackId id, CUpti_CallbackData *data);
    void (*resource)(CUpti_CallbackId id, CUcontext context);
    void (*work)(const struct fake_work *work, uint32_t correlation);
};

void fake_set_tool(const struct fake_tool *tool);
/* Aborts unless every other thread is outside the driver and every GPU is idle. */
void fake_require_quiet(const char *action);
_Noreturn void fake_violation(const char *what, const char *why);

/* For the job: ends the endless kernel, and tells the truth about a device. */
void fake_release(void);
void fake_truth(int device, uint64_t *activities, int64_t *busy_ns, int64_t *span_ns);
