#include "profiler/cuda/shim/ranges.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "profiler/cuda/shim/outbox.h"
#include "profiler/cuda/shim/shim.h"
#include "util/clock.h"
#include "util/intern.h"
#include "util/utf8.h"

#define DEPTH_LIMIT 256 /* bounds what a program that never pops can cost */

static _Atomic uint64_t last_id;
static pthread_mutex_t strings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct intern strings; /* domains and registered strings: a handle is its text */

static uint64_t range_send(const struct job_thread *thread, uint64_t parent, int64_t start_ns,
                           const char *name)
{
    struct wire_range range = {++last_id, parent, start_ns, thread->id, 0};

    return outbox_put(WIRE_WITH_TEXT(WIRE_RANGE, &range, name)) ? range.id : 0;
}

static void range_send_end(uint64_t id)
{
    struct wire_range_end end = {id, clock_monotonic()};

    if (id)
        outbox_put(WIRE_MESSAGE(WIRE_RANGE_END, &end));
}

/* With the thread's lock held. */
static uint64_t ranges_send(struct job_thread *thread, size_t count)
{
    unsigned epoch = shim.epoch;
    uint64_t parent = 0;

    for (size_t i = 0; i < count; i++) {
        struct open_range *range = &thread->ranges.items[i];

        if (!range->id || range->epoch != epoch)
            range->id = range_send(thread, parent, range->start_ns,
                                   thread->range_names.bytes + range->name_at);
        range->epoch = epoch;
        parent = range->id;
    }
    return parent;
}

uint64_t ranges_announce(struct job_thread *thread)
{
    uint64_t innermost;

    pthread_mutex_lock(&thread->lock);
    innermost = ranges_send(thread, thread->ranges.count);
    pthread_mutex_unlock(&thread->lock);
    return innermost;
}

static void thread_visit(struct job_thread *thread, void *context)
{
    (void)context;
    ranges_announce(thread);
}

void ranges_announce_all(void)
{
    threads_visit(thread_visit, NULL);
}

/* Appends a name and its NUL. Wide characters become UTF-8. */
static void name_append(struct text *names, const char *name, const wchar_t *wide)
{
    if (name)
        text_append(names, name, strlen(name));
    for (; wide && *wide; wide++)
        utf8_append_code(names, (uint32_t)*wide);
    text_append(names, "", 1);
}

static const char *event_name(const nvtxEventAttributes_t *event)
{
    if (event && event->messageType == NVTX_MESSAGE_TYPE_ASCII)
        return event->message.ascii;
    if (event && event->messageType == NVTX_MESSAGE_TYPE_REGISTERED)
        return (const char *)event->message.registered;
    return NULL;
}

static const wchar_t *event_wide_name(const nvtxEventAttributes_t *event)
{
    return event && event->messageType == NVTX_MESSAGE_TYPE_UNICODE ? event->message.unicode : NULL;
}

/* Push and pop return what they do without a tool, so that the job sees no difference. */
static int range_push(const void *domain, const char *name, const wchar_t *wide)
{
    struct job_thread *self = shim.off ? NULL : thread_self();
    struct open_range range = {.domain = domain, .start_ns = clock_monotonic()};

    if (!self)
        return NVTX_NO_PUSH_POP_TRACKING;
    pthread_mutex_lock(&self->lock);
    range.name_at = self->range_names.size;
    name_append(&self->range_names, name, wide);
    if (self->unkept_ranges || self->ranges.count == DEPTH_LIMIT || self->range_names.failed ||
        !array_push(&self->ranges, range)) {
        self->unkept_ranges++;
        self->range_names.failed = false;
        text_truncate(&self->range_names, range.name_at);
    }
    pthread_mutex_unlock(&self->lock);
    return NVTX_NO_PUSH_POP_TRACKING;
}

/* Each domain nests on its own, so the range may not be the innermost. */
static void range_remove(struct job_thread *self, size_t index)
{
    struct open_range *ranges = self->ranges.items;
    struct text *names = &self->range_names;
    char *name = names->bytes + ranges[index].name_at;
    size_t size = strlen(name) + 1;

    memmove(name, name + size, names->size - ranges[index].name_at - size);
    text_truncate(names, names->size - size);
    for (self->ranges.count--; index < self->ranges.count; index++) {
        ranges[index] = ranges[index + 1];
        ranges[index].name_at -= size;
        ranges[index].id = 0;
    }
}

static int domain_pop(nvtxDomainHandle_t domain)
{
    struct job_thread *self = shim.off ? NULL : thread_self();
    size_t count;

    if (!self)
        return NVTX_NO_PUSH_POP_TRACKING;
    pthread_mutex_lock(&self->lock);
    count = self->ranges.count;
    while (count && self->ranges.items[count - 1].domain != domain)
        count--;
    if (self->unkept_ranges) {
        self->unkept_ranges--;
    } else if (count) {
        if (shim.recording)
            range_send_end(ranges_send(self, count));
        for (size_t inner = count; shim.recording && inner < self->ranges.count; inner++)
            range_send_end(self->ranges.items[inner].id);
        range_remove(self, count - 1);
    }
    pthread_mutex_unlock(&self->lock);
    return NVTX_NO_PUSH_POP_TRACKING;
}

/* A start-and-end range belongs to no stack. It is recorded if it starts within a window. */
static nvtxRangeId_t range_start(const char *name, const wchar_t *wide)
{
    struct job_thread *self = shim.recording ? thread_self() : NULL;
    struct text text = {0};
    uint64_t id;

    if (!self)
        return 0;
    name_append(&text, name, wide);
    id = range_send(self, 0, clock_monotonic(), text_string(&text));
    text_free(&text);
    return id;
}

static void range_end(nvtxRangeId_t id)
{
    if (shim.recording)
        range_send_end(id);
}

static const char *string_keep(const char *string, const wchar_t *wide)
{
    struct text text = {0};
    const char *kept;

    if (shim.off)
        return NULL;
    name_append(&text, string, wide);
    pthread_mutex_lock(&strings_lock);
    kept = intern_bytes(&strings, intern_add(&strings, text_string(&text), text.size));
    pthread_mutex_unlock(&strings_lock);
    text_free(&text);
    return kept;
}

/* NVTX's many spellings of the above. */

static int domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    return range_push(domain, event_name(event), event_wide_name(event));
}

static int push_event(const nvtxEventAttributes_t *event)
{
    return domain_push(NULL, event);
}

static int push_ascii(const char *name)
{
    return range_push(NULL, name, NULL);
}

static int push_wide(const wchar_t *name)
{
    return range_push(NULL, NULL, name);
}

static int pop(void)
{
    return domain_pop(NULL);
}

static nvtxRangeId_t start_event(const nvtxEventAttributes_t *event)
{
    return range_start(event_name(event), event_wide_name(event));
}

static nvtxRangeId_t start_ascii(const char *name)
{
    return range_start(name, NULL);
}

static nvtxRangeId_t start_wide(const wchar_t *name)
{
    return range_start(NULL, name);
}

static nvtxRangeId_t domain_start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    (void)domain;
    return start_event(event);
}

static void domain_end(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
    (void)domain;
    range_end(id);
}

static const char *create_ascii(const char *name)
{
    return string_keep(name, NULL);
}

static const char *create_wide(const wchar_t *name)
{
    return string_keep(NULL, name);
}

static const char *register_ascii(nvtxDomainHandle_t domain, const char *string)
{
    (void)domain;
    return create_ascii(string);
}

static const char *register_wide(nvtxDomainHandle_t domain, const wchar_t *string)
{
    (void)domain;
    return create_wide(string);
}

#define HANDLER(module, name, function)                                                            \
    {                                                                                              \
        NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##name, (NvtxFunctionPointer)(function)      \
    }

static const struct {
    NvtxCallbackModule module;
    unsigned index;
    NvtxFunctionPointer function;
} handlers[] = {
    HANDLER(CORE, RangePushEx, push_event),
    HANDLER(CORE, RangePushA, push_ascii),
    HANDLER(CORE, RangePushW, push_wide),
    HANDLER(CORE, RangePop, pop),
    HANDLER(CORE, RangeStartEx, start_event),
    HANDLER(CORE, RangeStartA, start_ascii),
    HANDLER(CORE, RangeStartW, start_wide),
    HANDLER(CORE, RangeEnd, range_end),
    HANDLER(CORE2, DomainRangePushEx, domain_push),
    HANDLER(CORE2, DomainRangePop, domain_pop),
    HANDLER(CORE2, DomainRangeStartEx, domain_start),
    HANDLER(CORE2, DomainRangeEnd, domain_end),
    HANDLER(CORE2, DomainCreateA, create_ascii),
    HANDLER(CORE2, DomainCreateW, create_wide),
    HANDLER(CORE2, DomainRegisterStringA, register_ascii),
    HANDLER(CORE2, DomainRegisterStringW, register_wide),
};

/* Each library that uses NVTX calls this, through NVTX_INJECTION64_PATH. */
__attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find)
{
    const NvtxExportTableCallbacks *callbacks = find(NVTX_ETID_CALLBACKS);

    for (size_t i = 0; callbacks && i < COUNT_OF(handlers); i++) {
        NvtxFunctionTable table;
        unsigned size;

        if (callbacks->GetModuleFunctionTable(handlers[i].module, &table, &size) &&
            handlers[i].index < size && table[handlers[i].index])
            *table[handlers[i].index] = handlers[i].function;
    }
    return callbacks != NULL;
}
