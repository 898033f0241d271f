/* Recording everything: CUPTI is attached as the driver starts, and stays until the job ends. */
#include "profiler/cuda/shim/activities.h"
#include "profiler/cuda/shim/modes.h"
#include "profiler/cuda/shim/outbox.h"
#include "profiler/cuda/shim/pause.h"
#include "profiler/cuda/shim/ranges.h"
#include "profiler/cuda/shim/sampler.h"
#include "profiler/cuda/shim/shim.h"
#include "profiler/cuda/shim/tracing.h"
#include "util/clock.h"

#define POLL_NS (10 * MILLISECOND)
#define TICK_NS (200 * MILLISECOND)
#define HOLD_LIMIT_NS SECOND

bool full_attach(uint32_t factor)
{
    struct tracing_options options = {.wants_code = factor, .new_factor = factor};

    shim.engaged = cupti_load() && tracing_attach(&options);
    return shim.engaged;
}

static void tick_send(int64_t settled_ns)
{
    struct wire_tick tick = {settled_ns, outbox_take_lost()};

    devices_announce();
    outbox_put_control(WIRE_MESSAGE(WIRE_TICK, &tick));
}

/* The job is exiting: let its last kernels finish, but leave CUPTI attached. */
static void full_finish(void)
{
    struct wire_pause cost = {0};
    struct pause pause;

    if (shim.gate)
        pause_begin(&pause, HOLD_LIMIT_NS);
    ranges_announce_all();
    sampler_finish();
    activities_flush(true);
    shim.recording = false;
    if (shim.gate)
        pause_end(&pause, &cost);
}

void full_serve(void)
{
    int64_t next_tick_ns = clock_monotonic() + TICK_NS;
    struct wire_pause cost = {0};
    struct wire_message ignored;

    while (!shim_should_stop() && outbox_exchange(POLL_NS, &ignored) >= 0) {
        int64_t settled_ns;

        devices_announce();
        if (clock_monotonic() < next_tick_ns)
            continue;
        settled_ns = tracing_settled_ns();
        ranges_announce_all();
        activities_flush(false);
        sampler_collect();
        tick_send(settled_ns);
        next_tick_ns = clock_monotonic() + TICK_NS;
    }
    if (shim.exiting && !shim.abandoned)
        full_finish();
    else if (pause_and_detach(HOLD_LIMIT_NS, &cost))
        shim.engaged = false;
    else
        tracing_mute();
    tick_send(clock_monotonic());
}
