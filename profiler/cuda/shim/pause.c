#include "profiler/cuda/shim/pause.h"

#include "profiler/cuda/shim/outbox.h"
#include "profiler/cuda/shim/shim.h"
#include "profiler/cuda/shim/tracing.h"
#include "util/clock.h"
#include "util/number.h"

#define UNHELD_WAIT_NS SECOND /* waiting is free for as long as no thread is held */
#define HOLD_CEILING_NS (4 * SECOND)
#define RETRY_NS (10 * MILLISECOND)

enum wire_outcome pause_begin(struct pause *pause, int64_t hold_limit_ns)
{
    enum gate_result gate;
    bool drained = false;

    pause->start_ns = clock_monotonic();
    gate = shim.gate->close(hold_limit_ns + (shim.exiting ? 0 : UNHELD_WAIT_NS), hold_limit_ns);
    if (gate == GATE_CLOSED) {
        int64_t held = shim.gate->held_since();

        drained =
            contexts_drain(&pause->contexts, (held ? held : clock_monotonic()) + hold_limit_ns);
    }
    pause->drained_ns = clock_monotonic();
    return drained ? WIRE_DONE : gate == GATE_CAPTURING ? WIRE_LATER : WIRE_BUSY;
}

void pause_end(const struct pause *pause, struct wire_pause *cost)
{
    int64_t held = shim.gate->held_since();

    shim.gate->open();
    cost->start_ns = pause->start_ns;
    cost->end_ns = clock_monotonic();
    if (held) {
        cost->held_ns += cost->end_ns - held;
        cost->drain_ns += max_i64(pause->drained_ns - held, 0);
    }
}

static bool detaching_is_safe(void)
{
    return shim.gate && !shim.abandoned && !shim.bypassed && !shim.gate->breached();
}

static void retry_wait(int64_t wait_ns)
{
    int64_t until = clock_monotonic() + wait_ns;
    struct timespec nap = clock_timespec(RETRY_NS);
    struct wire_message ignored;

    while (!shim.exiting && clock_monotonic() < until)
        if (outbox_exchange(RETRY_NS, &ignored) < 0)
            nanosleep(&nap, NULL);
}

int64_t pause_and_detach(int64_t hold_limit_ns, struct wire_pause *cost)
{
    int64_t until_ns = clock_monotonic(), backoff = 1;
    struct pause pause;

    while (detaching_is_safe()) {
        int64_t held_before = cost->held_ns;
        enum wire_outcome outcome = pause_begin(&pause, hold_limit_ns);
        bool detaching = outcome == WIRE_DONE && detaching_is_safe();

        if (detaching)
            tracing_detach();
        pause_end(&pause, cost);
        if (detaching) {
            shim.stuck = false;
            return until_ns;
        }
        if (shim.exiting)
            break;
        if (!atomic_exchange(&shim.stuck, true))
            tracing_mute();
        if (outcome == WIRE_BUSY) {
            hold_limit_ns = min_i64(hold_limit_ns * 2, HOLD_CEILING_NS);
            backoff = min_i64(backoff * 4, 256);
        }
        retry_wait(RETRY_NS + (cost->held_ns - held_before) * backoff);
    }
    shim.stuck = true;
    return 0;
}
