#include "profiler/cuda/shim/tracing.h"

#include "profiler/cuda/calls.h"
#include "profiler/cuda/shim/activities.h"
#include "profiler/cuda/shim/images.h"
#include "profiler/cuda/shim/outbox.h"
#include "profiler/cuda/shim/ranges.h"
#include "profiler/cuda/shim/sampler.h"
#include "profiler/cuda/shim/shim.h"
#include "util/clock.h"
#include "util/number.h"

#define CALLBACK_LIMIT 2048 /* CUPTI 13 has under 900 */

static struct {
    enum call_class class;
    _Atomic uint32_t name;
} callbacks[CALLBACK_LIMIT];

static struct tracing_options current;
static atomic_int captures; /* under way, in any thread */

static enum wire_work work_of(enum call_class class, CUresult result)
{
    if (result || captures > 0)
        return WIRE_WORK_NONE;
    return class == CALL_KERNEL   ? WIRE_WORK_KERNEL
           : class == CALL_GRAPH  ? WIRE_WORK_GRAPH
           : class == CALL_MEMORY ? WIRE_WORK_MEMORY
                                  : WIRE_WORK_NONE;
}

static void call_record(struct job_thread *self, CUpti_CallbackId id,
                        const CUpti_CallbackData *data)
{
    enum call_class class = callbacks[id].class;
    struct wire_call call = {
        .start_ns = (int64_t)*data->correlationData,
        .end_ns = clock_monotonic(),
        .correlation = data->correlationId,
        .thread = thread_announce(self),
        .work = work_of(class, *(const CUresult *)data->functionReturnValue),
    };

    if (!callbacks[id].name)
        callbacks[id].name = outbox_name(data->functionName);
    call.name = callbacks[id].name;
    if (class == CALL_GRAPH)
        call.graph = (uintptr_t)((const cuGraphLaunch_params *)data->functionParams)->hGraph;
    call.range = ranges_announce(self);
    call.stack = stack_capture(&self->stacks);
    outbox_put(WIRE_MESSAGE(WIRE_CALL, &call));
}

static void gate_check(const char *function)
{
    if (!shim.gate || shim.gate->inside() || atomic_exchange(&shim.bypassed, true))
        return;
    if (current.needs_gate)
        outbox_notice("gate_bypassed", 1,
                      "Recording stopped, and CUPTI stays attached: the job called %s by a route "
                      "that cannot be paused. Record it with --full.",
                      function);
}

static void call_observe(CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    enum call_class class = callbacks[id].class;
    struct job_thread *self = thread_self();

    if (!self) {
        outbox_count_lost(1);
    } else if (data->callbackSite == CUPTI_API_ENTER) {
        gate_check(data->functionName);
        *data->correlationData = (uint64_t)clock_monotonic();
        if (call_submits(class))
            self->submitting_since_ns = (int64_t)*data->correlationData;
    } else {
        if (class == CALL_CAPTURE_BEGIN && !*(const CUresult *)data->functionReturnValue)
            captures++;
        else if (class == CALL_CAPTURE_END && captures > 0)
            captures--;
        if (shim.recording)
            call_record(self, id, data);
        self->submitting_since_ns = 0;
    }
}

static void resource_observe(CUpti_CallbackId id, const CUpti_ResourceData *data)
{
    const CUpti_ModuleResourceData *module = data->resourceDescriptor;
    uint32_t ordinal;

    if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
        sampler_remove(data->context);
    else if (id != CUPTI_CBID_RESOURCE_CONTEXT_CREATED)
        image_launched(module->pCubin, module->cubinSize);
    else if (shim.recording && !cupti.cuptiGetDeviceId(data->context, &ordinal)) {
        sampler_add(data->context, ordinal, current.new_factor, false);
        shim_precede_exit_handlers();
    }
}

static void CUPTIAPI callback_dispatch(void *context, CUpti_CallbackDomain domain,
                                       CUpti_CallbackId id, const void *data)
{
    (void)context;
    if (shim.off)
        return;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < CALLBACK_LIMIT)
        call_observe(id, data);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        resource_observe(id, data);
}

static bool class_is_recorded(enum call_class class)
{
    return call_submits(class) || class == CALL_SLOW || class == CALL_LOAD ||
           class == CALL_CAPTURE_BEGIN || class == CALL_CAPTURE_END;
}

static CUptiResult callbacks_enable(CUpti_SubscriberHandle subscriber)
{
    const struct {
        CUpti_CallbackId id;
        bool wanted;
    } resources[] = {
        {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, current.new_factor},
        {CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, current.wants_code},
        {CUPTI_CBID_RESOURCE_MODULE_LOADED, current.wants_code},
        {CUPTI_CBID_RESOURCE_MODULE_PROFILED, current.wants_code && !current.new_factor},
    };
    CUptiResult result = CUPTI_SUCCESS;

    for (CUpti_CallbackId id = 1; !result && id < CALLBACK_LIMIT; id++) {
        const char *name = NULL;

        if (!shim.epoch && !cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) &&
            name)
            callbacks[id].class = call_classify(name);
        if (class_is_recorded(callbacks[id].class))
            result = cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
    for (size_t i = 0; !result && i < COUNT_OF(resources); i++)
        if (resources[i].wanted)
            result =
                cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, resources[i].id);
    return result;
}

bool tracing_attach(const struct tracing_options *options)
{
    CUpti_SubscriberHandle subscriber;
    CUptiResult result;

    current = *options;
    captures = 0;
    result = cupti.cuptiSubscribe(&subscriber, callback_dispatch, NULL);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
        outbox_notice("other_profiler", 1,
                      "Recording stopped: another profiler or debugger in the job holds CUPTI.");
        return false;
    }
    if (!result) {
        result = callbacks_enable(subscriber);
        if (!result)
            result = activities_enable();
        shim.epoch++;
        shim.recording = !result;
        if (!result)
            return true;
        cupti.cuptiFinalize();
    }
    outbox_notice("cupti_unavailable", 1,
                  "Recording stopped: CUPTI would not attach (%s). `stallscope doctor` tests it.",
                  cupti_describe(result));
    return false;
}

int64_t tracing_mute(void)
{
    int64_t now = clock_monotonic();

    ranges_announce_all();
    shim.recording = false;
    activities_keep_until(now);
    return now;
}

void tracing_detach(void)
{
    if (shim.recording)
        ranges_announce_all();
    shim.recording = false;
    sampler_finish();
    activities_disable();
    activities_flush(true);
    cupti.cuptiFinalize();
}

static void earliest_submission(struct job_thread *thread, void *earliest)
{
    int64_t since = thread->submitting_since_ns;

    if (since)
        *(int64_t *)earliest = min_i64(*(int64_t *)earliest, since);
}

int64_t tracing_settled_ns(void)
{
    int64_t earliest = clock_monotonic();

    threads_visit(earliest_submission, &earliest);
    return earliest;
}
