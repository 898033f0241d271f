#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/cuda/fake_cupti.h"
#include "util/array.h"
#include "util/clock.h"

#define CALLBACK_LIMIT 2048
#define CLOCK_OFFSET_NS (1000000 * SECOND) /* so that a missing conversion shows */
#define ATTACH_NS (2 * MILLISECOND)

union record {
    CUpti_Activity any;
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpy5 copy;
};

struct unsent {
    union record record;
    int64_t end_ns;
};

pthread_mutex_t cupti_lock = PTHREAD_MUTEX_INITIALIZER;

static struct session {
    CUpti_CallbackFunc callback;
    bool enabled[CUPTI_CB_DOMAIN_SIZE][CALLBACK_LIMIT];
    bool kernels, copies;
    CUpti_BuffersCallbackRequestFunc request;
    CUpti_BuffersCallbackCompleteFunc complete;
    ARRAY_OF(struct unsent) unsent;
    uint32_t first_graph_correlation;
    atomic_uint correlation;
    pid_t pid;
} session;
static int sessions;
static atomic_bool destroyed;

static void log_append(const char *event)
{
    FILE *log = getenv("FAKE_LOG") ? fopen(getenv("FAKE_LOG"), "ae") : NULL;

    if (!log)
        return;
    fprintf(log, "%s %d %lld\n", event, getpid(), (long long)clock_monotonic());
    fclose(log);
}

static void on_call(CUpti_CallbackId id, CUpti_CallbackData *data)
{
    if (data->callbackSite == CUPTI_API_ENTER)
        data->correlationId = ++session.correlation;
    if (session.enabled[CUPTI_CB_DOMAIN_DRIVER_API][id])
        session.callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, data);
}

static void on_resource(CUpti_CallbackId id, CUcontext context)
{
    if (session.enabled[CUPTI_CB_DOMAIN_RESOURCE][id])
        session.callback(NULL, CUPTI_CB_DOMAIN_RESOURCE, id,
                         &(CUpti_ResourceData){.context = context});
}

#define COMMON_FIELDS                                                                              \
    .start = work->start_ns + CLOCK_OFFSET_NS, .end = work->end_ns + CLOCK_OFFSET_NS,              \
    .deviceId = work->device, .streamId = 7, .correlationId = correlation, .graphId = work->graph

static void on_work(const struct fake_work *work, uint32_t correlation)
{
    struct unsent unsent = {.end_ns = work->end_ns};

    pthread_mutex_lock(&cupti_lock);
    if (work->graph && sessions > 1 && getenv("FAKE_STALE_GRAPH_IDS")) {
        if (!session.first_graph_correlation)
            session.first_graph_correlation = correlation;
        correlation = session.first_graph_correlation;
    }
    if (work->function)
        unsent.record.kernel =
            (CUpti_ActivityKernel9){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                    COMMON_FIELDS,
                                    .name = work->function->name};
    else
        unsent.record.copy = (CUpti_ActivityMemcpy5){.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                                     COMMON_FIELDS,
                                                     .bytes = work->bytes,
                                                     .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                                                     .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                                                     .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE};
    if (work->function && correlation % 3 == 0 && getenv("FAKE_LOST_RECORDS"))
        unsent.record.kernel.start = unsent.record.kernel.end = 0;
    if ((work->function ? session.kernels : session.copies) && !array_push(&session.unsent, unsent))
        abort();
    if (work->function)
        sampling_note(work);
    pthread_mutex_unlock(&cupti_lock);
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = 130001;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **name)
{
    *name = result ? "CUPTI_ERROR_FAKE" : "CUPTI_SUCCESS";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *time)
{
    *time = clock_monotonic() + CLOCK_OFFSET_NS;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device)
{
    *device = context->device;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name)
{
#define NAMED(function) [CUPTI_DRIVER_TRACE_CBID_##function] = #function
    static const char *const names[CALLBACK_LIMIT] = {
        NAMED(cuLaunchKernel),      NAMED(cuGraphLaunch),           NAMED(cuMemcpyHtoDAsync_v2),
        NAMED(cuStreamSynchronize), NAMED(cuStreamBeginCapture_v2), NAMED(cuStreamEndCapture),
        NAMED(cuModuleLoadData)};

    *name = domain == CUPTI_CB_DOMAIN_DRIVER_API && id < CALLBACK_LIMIT ? names[id] : NULL;
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

static void statics_destroy(void)
{
    destroyed = true;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *context)
{
    static const struct fake_tool tool = {on_call, on_resource, on_work};
    struct timespec cost = clock_timespec(ATTACH_NS);

    if (session.callback || getenv("FAKE_CUPTI_TAKEN"))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    nanosleep(&cost, NULL);
    fake_require_quiet("cuptiSubscribe");
    *subscriber = context;
    session.callback = callback;
    session.pid = getpid();
    if (!sessions++)
        atexit(statics_destroy);
    fake_set_tool(&tool);
    log_append("attach");
    return CUPTI_SUCCESS;
}

static void session_require(const char *action)
{
    if (destroyed)
        fake_violation(action, "CUPTI's destructors have run");
    if (session.pid != getpid())
        fake_violation(action, "CUPTI is another tool's, detached, or the parent process's");
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    (void)subscriber;
    session_require(__func__);
    session.enabled[domain][id] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete)
{
    session_require(__func__);
    session.request = request;
    session.complete = complete;
    return CUPTI_SUCCESS;
}

static CUptiResult kind_switch(CUpti_ActivityKind kind, bool on)
{
    session_require("switching an activity kind");
    if (kind == CUPTI_ACTIVITY_KIND_KERNEL)
        fake_violation("CUPTI_ACTIVITY_KIND_KERNEL", "it serialises the job's kernels");
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && on && sampling_is_enabled())
        return CUPTI_ERROR_NOT_COMPATIBLE;
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        session.kernels = on;
    if (kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        session.copies = on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    return kind_switch(kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    return kind_switch(kind, false);
}

/* Unfinished records stay behind, or when forced, come without times. */
static size_t buffer_fill(uint8_t *buffer, size_t size, bool forced)
{
    int64_t now_ns = clock_monotonic();
    size_t used = 0, kept = 0;

    pthread_mutex_lock(&cupti_lock);
    for (size_t i = 0; i < session.unsent.count; i++) {
        struct unsent unsent = session.unsent.items[i];

        if (used + sizeof(unsent.record) > size || (unsent.end_ns > now_ns && !forced)) {
            session.unsent.items[kept++] = unsent;
            continue;
        }
        if (unsent.end_ns > now_ns)
            unsent.record.kernel.start = unsent.record.kernel.end = 0;
        memcpy(buffer + used, &unsent.record, sizeof(unsent.record));
        used += sizeof(unsent.record);
    }
    session.unsent.count = kept;
    pthread_mutex_unlock(&cupti_lock);
    return used;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    size_t size, limit, used;
    uint8_t *buffer;

    session_require(__func__);
    do {
        session.request(&buffer, &size, &limit);
        used = buffer_fill(buffer, size, flags);
        session.complete(NULL, 0, buffer, size, used);
    } while (used + sizeof(union record) > size);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(union record) : buffer;

    *record = (CUpti_Activity *)next;
    return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped)
{
    (void)context, (void)stream;
    *dropped = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void)
{
    session_require(__func__);
    fake_require_quiet(__func__);
    fake_set_tool(NULL);
    sampling_finalize();
    array_free(&session.unsent);
    memset(&session, 0, sizeof(session));
    log_append("detach");
    return CUPTI_SUCCESS;
}
