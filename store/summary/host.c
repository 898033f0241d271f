/* Indexes host spans by thread, and works out what each inherits from those around it. */
#include "store/summary/pass.h"
#include "util/hash.h"
#include "util/number.h"

/* Reading back this little is done for the value, not the data: it is a sync. */
#define READBACK_BYTES (64 * 1024)

/* What a launch call is depends on the activity that it made. */
static void launches_mark(struct pass *pass)
{
    for (size_t i = 0; i < pass->timeline->activities.count; i++) {
        const struct activity *activity = &pass->timeline->activities.items[i];
        struct host_process *process = pass_process(pass, activity->process);
        bool to_host = activity->direction == COPY_DEVICE_TO_HOST;
        bool pageable = activity->memory == MEMORY_PAGEABLE;
        uint32_t launch = activity->launch;

        process->uses_device = true;
        if (!launch)
            continue;
        pass->flags[launch] |= SPAN_LAUNCHED;
        process->launches = pass_thread(pass, pass_span(pass, launch)->thread)->launches = true;
        if (activity->kind != ACTIVITY_COPY || activity->in_graph)
            continue;
        if ((to_host && pageable) || (pass_role(pass, launch) == ROLE_BLOCKING_COPY && !pageable &&
                                      activity->direction != COPY_DEVICE_TO_DEVICE &&
                                      pass_span(pass, launch)->end_ns >= activity->end_ns))
            pass->flags[launch] |= SPAN_SYNCS;
        if (pageable && !(to_host && activity->bytes <= READBACK_BYTES))
            pass->causes[launch] = CAUSE_PAGEABLE_COPY;
    }
}

static void hold_add(struct pass *pass, struct host_process *process, uint32_t id, int hold)
{
    struct ids *spans = &process->holds[hold];

    if (!spans->count ||
        pass_span(pass, spans->items[spans->count - 1])->end_ns < pass_span(pass, id)->end_ns)
        pass_check(pass, array_push(spans, id));
}

/* A profiler may file its overhead under a process of its own: that holds its whole rank. */
static void overhead_add(struct pass *pass, uint32_t id, uint32_t owner, int hold)
{
    const struct process *processes = pass->timeline->dictionary->processes.items;

    if (pass_process(pass, owner)->launches || pass->timeline->mode != PROFILE_IMPORTED) {
        hold_add(pass, pass_process(pass, owner), id, hold);
        return;
    }
    for (uint32_t i = 0; i < pass->process_count; i++) {
        if (!i || !owner || processes[i - 1].rank == processes[owner - 1].rank)
            hold_add(pass, &pass->processes[i], id, hold);
    }
}

static void span_inherit(struct pass *pass, uint32_t id, struct map *sequence)
{
    const struct span *span = pass_span(pass, id);
    struct span_traits traits = name_cache_span(&pass->names, span);
    struct host_thread *thread = pass_thread(pass, span->thread);
    uint64_t key = hash_u64(span->correlation) + thread->process;
    uint32_t parent = span->parent;

    /* What the driver does inside a call is part of that call. */
    if (span->kind == SPAN_SYSTEM && parent && pass_span(pass, parent)->kind == SPAN_API)
        traits.cause = CAUSE_COUNT;
    pass->causes[id] =
        (uint8_t)min_i64(min_i64(pass->causes[id], traits.cause), pass->causes[parent]);
    pass->forwards[id] = pass->forwards[parent];
    if (traits.role == ROLE_BACKWARD || (pass->flags[parent] & SPAN_IN_BACKWARD))
        pass->flags[id] |= SPAN_IN_BACKWARD;
    thread->runs_backward |= traits.role == ROLE_BACKWARD;
    /* Of the operators that share a sequence number, the last one made the backward node. */
    if (span->kind == SPAN_OPERATOR && span->correlation) {
        if (!(pass->flags[id] & SPAN_IN_BACKWARD))
            pass_check(pass, map_put(sequence, key, id));
        else if (traits.role == ROLE_BACKWARD && !pass->forwards[id])
            pass->forwards[id] = (uint32_t)map_get(sequence, key);
    }
    if (traits.role == ROLE_SYNC || (pass->flags[id] & SPAN_SYNCS))
        pass_check(pass, array_push(&thread->syncs, id));
    if (span->kind == SPAN_OVERHEAD && traits.cause != CAUSE_COUNT)
        overhead_add(pass, id, thread->process,
                     traits.cause == CAUSE_COMPILATION ? HOLD_MODULE_LOADING : HOLD_OVERHEAD);
    else if (traits.cause == CAUSE_GARBAGE_COLLECTION)
        hold_add(pass, pass_process(pass, thread->process), id, HOLD_COLLECTION);
    pass_check(pass, array_push(&thread->spans, id));
}

/* How strongly a span suggests that its thread drives the process. */
static uint8_t main_thread_claim(const struct pass *pass, uint32_t id)
{
    const struct dictionary *dictionary = pass->timeline->dictionary;
    const struct span *span = pass_span(pass, id);
    uint32_t process = pass_thread(pass, span->thread)->process;

    if (span->kind == SPAN_STEP || span->kind == SPAN_OVERHEAD)
        return span->kind == SPAN_STEP ? 4 : 0;
    if (process && span->kind != SPAN_SYSTEM &&
        dictionary->threads.items[span->thread - 1].tid ==
            dictionary->processes.items[process - 1].pid)
        return 3;
    return pass->flags[id] == SPAN_LAUNCHED ? 2 : 1;
}

static void main_threads_choose(struct pass *pass)
{
    uint8_t *claims = calloc(pass->process_count, 1);

    for (uint32_t id = 1; pass_check(pass, claims) && id <= pass->timeline->spans.count; id++) {
        uint32_t thread = pass_span(pass, id)->thread, process = pass_thread(pass, thread)->process;
        uint8_t claim = main_thread_claim(pass, id);

        if (claim > claims[process]) {
            claims[process] = claim;
            pass->processes[process].main_thread = thread;
        }
    }
    free(claims);
}

void host_index(struct pass *pass)
{
    const struct dictionary *dictionary = pass->timeline->dictionary;
    size_t count = pass->timeline->spans.count + 1;
    struct map sequence = {0};

    pass->thread_count = dictionary->threads.count + 1;
    pass->process_count = dictionary->processes.count + 1;
    pass->threads = calloc(pass->thread_count, sizeof(*pass->threads));
    pass->processes = calloc(pass->process_count, sizeof(*pass->processes));
    pass->causes = malloc(count);
    pass->flags = calloc(count, 1);
    pass->forwards = calloc(count, sizeof(*pass->forwards));
    pass->paths = calloc(count, sizeof(*pass->paths));
    if (!pass->threads || !pass->processes || !pass->causes || !pass->flags || !pass->forwards ||
        !pass->paths) {
        pass->failed = true;
        return;
    }
    memset(pass->causes, CAUSE_COUNT, count);
    for (size_t i = 1; i < pass->thread_count; i++) {
        uint32_t process = dictionary->threads.items[i - 1].process;

        pass->threads[i].process = process < pass->process_count ? process : 0;
    }
    launches_mark(pass);
    for (uint32_t id = 1; id < count; id++)
        span_inherit(pass, id, &sequence);
    map_free(&sequence);
    main_threads_choose(pass);
}

void host_free(struct pass *pass)
{
    for (size_t i = 0; pass->threads && i < pass->thread_count; i++) {
        array_free(&pass->threads[i].spans);
        array_free(&pass->threads[i].syncs);
    }
    for (size_t i = 0; pass->processes && i < pass->process_count; i++) {
        for (int hold = 0; hold < HOLD_COUNT; hold++)
            array_free(&pass->processes[i].holds[hold]);
    }
    free(pass->threads);
    free(pass->processes);
    free(pass->causes);
    free(pass->flags);
    free(pass->forwards);
    free(pass->paths);
    map_free(&pass->folded);
}

static size_t started_between(const struct pass *pass, const struct ids *spans, size_t low,
                              size_t high, int64_t time_ns)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (pass_span(pass, spans->items[middle])->start_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

size_t spans_started(const struct pass *pass, const struct ids *spans, int64_t time_ns)
{
    return started_between(pass, spans, 0, spans->count, time_ns);
}

uint32_t host_span_at(struct pass *pass, uint32_t thread_id, int64_t time_ns, int64_t *until_ns)
{
    struct host_thread *thread = pass_thread(pass, thread_id);
    const struct ids *spans = &thread->spans;
    size_t low = thread->hint, high = low;
    uint32_t id;

    /* Searches mostly move a little way forward, so gallop from the last one. */
    if (low && pass_span(pass, spans->items[low - 1])->start_ns > time_ns)
        low = 0;
    for (size_t stride = 1;
         high < spans->count && pass_span(pass, spans->items[high])->start_ns <= time_ns;
         stride *= 2) {
        low = high + 1;
        high = high + stride < spans->count ? high + stride : spans->count;
    }
    thread->hint = low = started_between(pass, spans, low, high, time_ns);
    if (low < spans->count)
        *until_ns = min_i64(*until_ns, pass_span(pass, spans->items[low])->start_ns);
    id = low ? spans->items[low - 1] : 0;
    while (id && pass_span(pass, id)->end_ns <= time_ns)
        id = pass_span(pass, id)->parent;
    if (id)
        *until_ns = min_i64(*until_ns, pass_span(pass, id)->end_ns);
    return id;
}

uint64_t host_folded_name(struct pass *pass, string_id name)
{
    uint64_t hash = map_get(&pass->folded, name);
    struct text text = {0};

    if (hash)
        return hash;
    name_fold(&text, intern_bytes(pass->names.strings, name));
    hash = hash_bytes(text_string(&text), text.size) | 1;
    pass_check(pass, !text.failed && map_put(&pass->folded, name, hash));
    text_free(&text);
    return hash;
}

/* A backward thread works for the main one, which waits inside the call that started it. */
static uint32_t caller_of(struct pass *pass, uint32_t id)
{
    const struct span *span = pass_span(pass, id);
    uint32_t main = pass_process(pass, pass_thread(pass, span->thread)->process)->main_thread;
    int64_t until = INT64_MAX;
    uint32_t caller;

    if (span->parent || !pass_thread(pass, span->thread)->runs_backward || main == span->thread)
        return span->parent;
    caller = host_span_at(pass, main, span->start_ns, &until);
    while (caller && pass_span(pass, caller)->end_ns < span->end_ns)
        caller = pass_span(pass, caller)->parent;
    return caller;
}

static uint64_t name_key(struct pass *pass, const struct span *span)
{
    const struct intern *strings = pass->names.strings;

    if (span->kind == SPAN_API || span->kind == SPAN_SYSTEM)
        return span->name;
    if (span->kind == SPAN_OPERATOR)
        return hash_combine(span->name, span->attributes);
    /* Line numbers and module instances are not counters, but an object's address is. */
    if (span->kind == SPAN_PYTHON && *intern_bytes(strings, span->name) != '<')
        return span->name;
    return host_folded_name(pass, span->name);
}

int64_t host_path(struct pass *pass, uint32_t span)
{
    uint32_t chain[MAX_DEPTH], at = span;
    size_t depth = 0;
    int64_t id = 0;

    for (; at && !pass->paths[at] && depth < MAX_DEPTH; at = caller_of(pass, at))
        chain[depth++] = at;
    if (at && pass->paths[at])
        id = pass->summary->paths.items[pass->paths[at] - 1].id;
    while (depth--) {
        const struct span *inner = pass_span(pass, chain[depth]);
        uint64_t hash =
            hash_combine(hash_combine((uint64_t)id, inner->kind), name_key(pass, inner));
        struct path_row row = {(int64_t)(hash >> 1 | 1),
                               id,
                               inner->kind,
                               inner->name,
                               inner->name,
                               inner->kind == SPAN_OPERATOR ? inner->attributes : 0};
        const struct path_row *added = summary_merge(pass->summary, TABLE_PATHS, &row);

        if (!pass_check(pass, added))
            return 0;
        pass->paths[chain[depth]] = (uint32_t)(added - pass->summary->paths.items) + 1;
        id = row.id;
    }
    return id;
}
