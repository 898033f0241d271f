#include "profiler/collector/assembly.h"
#include "util/clock.h"
#include "util/number.h"

#define SOURCE_LIMIT (1U << 20)
#define SYNC_NS SECOND

struct assembler *assembler_create(struct writer *writer, const struct wire_message *message,
                                   struct error *error)
{
    struct assembler *assembler;
    struct wire_run run;

    wire_read(message, &run);
    if (run.version != WIRE_VERSION || !time_is_sane(run.origin_ns)) {
        error_record(error, ERROR_INVALID,
                     "the events are of version %u, or damaged; this "
                     "stallscope reads version %d",
                     run.version, WIRE_VERSION);
        return NULL;
    }
    assembler = calloc(1, sizeof(*assembler));
    if (!assembler) {
        error_record(error, ERROR_SYSTEM, "out of memory");
        return NULL;
    }
    assembler->writer = writer;
    assembler->run = run;
    assembler->host = writer_string(writer, message->tail, message->tail_size);
    writer_set_mode(writer, run.full ? PROFILE_CONTINUOUS : PROFILE_DUTY_CYCLED, run.origin_ns,
                    run.wall_zero_ns);
    assembler->now_ns = assembler->committed_ns = assembler->synced_ns = run.origin_ns;
    assembler->random.state = (uint64_t)run.origin_ns;
    if (!run.full)
        writer_set_property(writer, "overhead_limit_pct", "%g", run.overhead_limit * 100);
    return assembler;
}

void assembler_destroy(struct assembler *assembler)
{
    if (!assembler)
        return;
    for (size_t i = 0; i < assembler->sources.count; i++)
        source_destroy(assembler->sources.items[i]);
    array_free(&assembler->sources);
    array_free(&assembler->devices);
    array_free(&assembler->activities);
    array_free(&assembler->calls);
    array_free(&assembler->stalls);
    intern_free(&assembler->texts);
    intern_free(&assembler->stacks);
    map_free(&assembler->symbols);
    map_free(&assembler->whole_stacks);
    map_free(&assembler->codes);
    map_free(&assembler->call_indexes);
    free(assembler);
}

static void source_add(struct assembler *assembler, uint32_t number,
                       const struct wire_message *hello)
{
    while (assembler->sources.count < number)
        if (!assembler_check(assembler, array_push(&assembler->sources, NULL)))
            return;
    assembler->sources.items[number - 1] = source_create(assembler, hello);
    assembler->totals.processes++;
}

static void code_add(struct assembler *assembler, const struct wire_message *message)
{
    struct wire_code code;

    wire_read(message, &code);
    assembler_check(assembler, map_put(&assembler->codes, code.code,
                                       writer_code(assembler->writer, code.code, message->tail,
                                                   message->tail_size)));
}

static void notice_add(struct assembler *assembler, const struct wire_message *message)
{
    size_t code_size = strnlen(message->tail, message->tail_size);
    struct wire_notice notice;

    wire_read(message, &notice);
    if (code_size && code_size < message->tail_size)
        writer_add_caveat(assembler->writer, message->tail, notice.count, "%.*s",
                          (int)(message->tail_size - code_size - 1), message->tail + code_size + 1);
}

static int clock_advance(struct assembler *assembler, const struct wire_message *message,
                         struct error *error)
{
    struct wire_time time;

    wire_read(message, &time);
    if (!time_is_sane(time.time_ns))
        return 0;
    assembler->now_ns = max_i64(assembler->now_ns, time.time_ns);
    writer_extend(assembler->writer, assembler->now_ns);
    if (assembler->run.full && slice_commit(assembler, false, error))
        return -1;
    if (assembler->now_ns - assembler->synced_ns < SYNC_NS)
        return 0;
    assembler->synced_ns = assembler->now_ns;
    return writer_sync(assembler->writer, error);
}

static int message_route(struct assembler *assembler, uint32_t number,
                         const struct wire_message *message, struct error *error)
{
    struct source *source =
        number && number <= assembler->sources.count ? assembler->sources.items[number - 1] : NULL;
    struct wire_window window;

    if (message->type == WIRE_CLOCK)
        return clock_advance(assembler, message, error);
    if (message->type == WIRE_WINDOW && !assembler->run.full) {
        wire_read(message, &window);
        return window_commit(assembler, &window, error);
    }
    if (message->type == WIRE_CODE)
        code_add(assembler, message);
    else if (message->type == WIRE_NOTICE)
        notice_add(assembler, message);
    else if (source)
        source_feed(assembler, source, message);
    else if (message->type == WIRE_HELLO && number && number <= SOURCE_LIMIT)
        source_add(assembler, number, message);
    return 0;
}

int assembler_feed(struct assembler *assembler, uint32_t source, const struct wire_message *message,
                   struct error *error)
{
    if (message_route(assembler, source, message, error))
        return -1;
    return assembler->out_of_memory ? error_no_memory(error) : 0;
}

int assembler_finish(struct assembler *assembler, struct error *error)
{
    if (assembler->run.full && slice_commit(assembler, true, error))
        return -1;
    if (!assembler->totals.processes)
        writer_add_caveat(assembler->writer, "no_cuda_process", 1,
                          "No process of the job started CUDA, or none kept the environment that "
                          "`stallscope record` set (a container, sudo and ssh all drop it).");
    else if (!assembler->totals.windows && !assembler->run.full)
        writer_add_caveat(assembler->writer, "no_window", 1,
                          "No window was completed, so nothing is known about the GPU. Record a "
                          "short program with --full.");
    return assembler->out_of_memory ? error_no_memory(error) : 0;
}

const struct window_report *assembler_report(const struct assembler *assembler)
{
    return &assembler->report;
}

const struct assembler_totals *assembler_totals(const struct assembler *assembler)
{
    return &assembler->totals;
}
