/*
 * Takes all of a job's processes through each window together, so that they share one schedule and
 * one budget, and no rank is observed while it waits for another's pause.
 *
 *     OPEN to all -> ATTACHED from all -> CLOSE to all -> DETACHED from all -> WIRE_WINDOW
 */
#pragma once

#include "profiler/collector/peers.h"
#include "profiler/collector/schedule.h"

enum conductor_phase {
    CONDUCTOR_BEFORE_WORK,
    CONDUCTOR_WAITING,
    CONDUCTOR_ATTACHING,
    CONDUCTOR_OBSERVING,
};

/* Set `options` and `factor`, and zero the rest. */
struct conductor {
    struct schedule_options options;
    uint32_t factor;

    enum conductor_phase phase;
    struct schedule schedule;
    struct window_plan plan;
    struct wire_window window;
    int64_t deadline_ns; /* call conductor_advance() by then */
    uint32_t stall_turn;
};

void conductor_notice(struct conductor *conductor, struct peer *peer,
                      const struct wire_message *message);
/* True when `window` is over: commit it, then call conductor_charge(). */
bool conductor_advance(struct conductor *conductor, struct peers *peers, int64_t now_ns);
void conductor_charge(struct conductor *conductor, const struct window_report *report,
                      int64_t now_ns);
