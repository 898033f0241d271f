/* Duty-cycled recording: CUPTI is attached for a window, and fully detached between windows. */
#include "profiler/cuda/shim/modes.h"
#include "profiler/cuda/shim/outbox.h"
#include "profiler/cuda/shim/pause.h"
#include "profiler/cuda/shim/sampler.h"
#include "profiler/cuda/shim/shim.h"
#include "profiler/cuda/shim/tracing.h"
#include "util/clock.h"
#include "util/number.h"

#define STARTING_POLL_NS (10 * MILLISECOND)
#define IDLE_POLL_NS (250 * MILLISECOND)
#define ATTACHED_POLL_NS (5 * MILLISECOND)
#define SHORTEST_RATE_NS (20 * MILLISECOND)

/* Attaching takes device memory, and a job that is close to the limit needs it more. */
#define TRACING_FREE_BYTES ((size_t)96 << 20)
#define SAMPLING_FREE_BYTES ((size_t)768 << 20)

/* The submission count at a moment, for the job's pace. */
struct milestone {
    int64_t time_ns;
    uint64_t submissions;
};

static struct milestone milestone_now(void)
{
    return (struct milestone){clock_monotonic(), shim.gate->submissions()};
}

static bool memory_suffices(const struct contexts *contexts)
{
    for (size_t i = 0; i < contexts->count; i++)
        if (contexts->items[i].free_bytes < TRACING_FREE_BYTES) {
            outbox_notice("device_memory_low", 1,
                          "Windows were skipped because the GPU had under %zu MB free.",
                          TRACING_FREE_BYTES >> 20);
            return false;
        }
    return true;
}

static void samplers_start(const struct contexts *contexts, const struct wire_open *request)
{
    for (size_t i = 0; i < contexts->count; i++) {
        const struct context *context = &contexts->items[i];
        uint32_t ordinal = (uint32_t)context->ordinal;

        if (ordinal >= WIRE_DEVICE_LIMIT || !(request->sampled_mask >> ordinal & 1))
            continue;
        if (context->free_bytes >= SAMPLING_FREE_BYTES)
            sampler_add(context->handle, ordinal, request->factor, true);
        else
            outbox_notice("device_memory_low", 1,
                          "Stall sampling was skipped because the GPU had under %zu MB free.",
                          SAMPLING_FREE_BYTES >> 20);
    }
}

static enum wire_outcome window_attach(const struct wire_open *request, struct wire_pause *cost,
                                       uint64_t *submissions)
{
    struct tracing_options options = {.wants_code = request->factor && !sampler_refused(),
                                      .needs_gate = true};
    enum wire_outcome outcome;
    struct pause pause;

    if (shim_should_stop() || !cupti_load())
        return WIRE_UNAVAILABLE;
    if (shim.interrupting)
        return WIRE_LATER;
    if (options.wants_code)
        cupti_preload_sampling();
    shim_precede_exit_handlers();
    outcome = pause_begin(&pause, request->hold_limit_ns);
    *submissions = shim.gate->submissions();
    if (outcome == WIRE_DONE && (shim_should_stop() || shim.interrupting || !pause.contexts.count ||
                                 !memory_suffices(&pause.contexts)))
        outcome = WIRE_LATER;
    if (outcome == WIRE_DONE && !tracing_attach(&options))
        outcome = WIRE_UNAVAILABLE;
    if (outcome == WIRE_DONE && options.wants_code)
        samplers_start(&pause.contexts, request);
    shim_precede_exit_handlers();
    pause_end(&pause, cost);
    return outcome;
}

/* Until the time that the collector names, or until the job or a lost collector ends it sooner. */
static void window_wait(const struct wire_open *request)
{
    int64_t until_ns = clock_monotonic() + request->attach_limit_ns, left_ns;

    while ((left_ns = until_ns - clock_monotonic()) > 0 && !shim_should_stop() &&
           !shim.interrupting && !shim.bypassed) {
        struct wire_message message;
        struct wire_close close;
        int received = outbox_exchange(min_i64(left_ns, ATTACHED_POLL_NS), &message);

        if (received < 0)
            return;
        if (received && message.type == WIRE_CLOSE) {
            wire_read(&message, &close);
            if (close.window == request->window)
                until_ns = min_i64(until_ns, close.time_ns);
        }
    }
}

/* False if CUPTI is still attached. */
static bool window_detach(const struct wire_open *request, uint64_t submissions_before)
{
    struct wire_detached reply = {.window = request->window};
    uint64_t lost;

    reply.traced_until_ns = pause_and_detach(request->hold_limit_ns, &reply.pause);
    reply.submissions = shim.gate->submissions() - submissions_before;
    if (!reply.traced_until_ns)
        tracing_mute();
    lost = outbox_take_lost();
    if (lost)
        outbox_notice("records_lost", lost,
                      "Records were lost to full buffers; their windows count as unobserved.");
    reply.complete = reply.traced_until_ns && !lost;
    devices_announce();
    outbox_put_control(WIRE_MESSAGE(WIRE_DETACHED, &reply));
    return reply.traced_until_ns != 0;
}

/* False if there can be no more windows. */
static bool window_run(const struct wire_open *request, struct milestone *untraced_since)
{
    struct wire_attached reply = {.window = request->window};
    struct milestone before = milestone_now();
    bool more;

    if (before.time_ns - untraced_since->time_ns > SHORTEST_RATE_NS)
        reply.submissions_per_second = (double)(before.submissions - untraced_since->submissions) *
                                       SECOND / (double)(before.time_ns - untraced_since->time_ns);
    shim.engaged = true;
    outbox_take_lost();
    reply.outcome = window_attach(request, &reply.pause, &before.submissions);
    more = reply.outcome != WIRE_UNAVAILABLE;
    devices_announce();
    outbox_put_control(WIRE_MESSAGE(WIRE_ATTACHED, &reply));
    if (reply.outcome == WIRE_DONE) {
        window_wait(request);
        more = window_detach(request, before.submissions);
    }
    shim.engaged = shim.stuck;
    *untraced_since = milestone_now();
    return more;
}

void windows_serve(void)
{
    struct milestone untraced_since = milestone_now();
    bool more = true;

    while (!shim.exiting) {
        struct wire_message message;
        struct wire_open request;
        int received;

        if (!devices_in_use())
            untraced_since = milestone_now();
        devices_announce();
        received = outbox_exchange(devices_in_use() ? IDLE_POLL_NS : STARTING_POLL_NS, &message);
        if (received < 0)
            return;
        if (!received || message.type != WIRE_OPEN)
            continue;
        wire_read(&message, &request);
        if (more) {
            more = window_run(&request, &untraced_since);
        } else {
            struct wire_attached refusal = {request.window, WIRE_UNAVAILABLE, {0}, 0};

            outbox_put_control(WIRE_MESSAGE(WIRE_ATTACHED, &refusal));
        }
    }
}
