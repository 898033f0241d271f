/* Joins the parts: peers -> resolver -> assembler -> writer, with the conductor giving the orders.
 */
#include "profiler/collector/recorder.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "profiler/collector/conductor.h"
#include "profiler/collector/events_file.h"
#include "profiler/collector/job.h"
#include "profiler/collector/libraries.h"
#include "profiler/collector/resolver.h"
#include "util/number.h"

#define CLOCK_NS (250 * MILLISECOND)
/* After the command has ended: how long to listen to processes that have outlived it. */
#define LINGER_NS (500 * MILLISECOND)

struct recorder {
    const struct recorder_options *options;
    struct writer *writer;
    struct assembler *assembler;
    struct resolver *resolver;
    struct conductor conductor;
    struct peers peers;
    struct job job;
    FILE *events;
    struct text scratch;
    int64_t started_ns, clock_ns;
};

static int events_append(struct recorder *recorder, uint64_t source,
                         const struct wire_message *message, struct error *error)
{
    struct text *bytes = &recorder->scratch;

    if (!recorder->events)
        return 0;
    text_truncate(bytes, 0);
    text_append(bytes, &source, sizeof(source));
    wire_append(bytes, message);
    if (bytes->failed || fwrite(bytes->bytes, bytes->size, 1, recorder->events) != 1 ||
        (message->type == WIRE_CLOCK && fflush(recorder->events)))
        return error_errno(error, "cannot write %s", recorder->options->events_path);
    return 0;
}

static int resolved_take(void *context, uint32_t source, const struct wire_message *message,
                         struct error *error)
{
    struct recorder *recorder = context;

    if (events_append(recorder, source, message, error))
        return -1;
    return assembler_feed(recorder->assembler, source, message, error);
}

static int received_take(void *context, struct peer *peer, const struct wire_message *message,
                         struct error *error)
{
    struct recorder *recorder = context;

    conductor_notice(&recorder->conductor, peer, message);
    /* Now, not after this peer's backlog: its window lasts until it is told when to close. */
    if (message->type == WIRE_ATTACHED)
        conductor_advance(&recorder->conductor, &recorder->peers, clock_monotonic());
    return resolver_feed(recorder->resolver, peer->source, message, error);
}

static int notice_add(struct recorder *recorder, const char *code, const char *message,
                      struct error *error)
{
    struct wire_notice notice = {1};
    struct text tail = {0};
    int result;

    text_printf(&tail, "%s%c%s", code, 0, message);
    result =
        tail.failed
            ? error_no_memory(error)
            : resolved_take(recorder, 0,
                            WIRE_WITH_TAIL(WIRE_NOTICE, &notice, tail.bytes, tail.size), error);
    text_free(&tail);
    return result;
}

static int clock_send(struct recorder *recorder, int64_t now_ns, struct error *error)
{
    struct wire_time clock = {now_ns};

    recorder->clock_ns = now_ns;
    return resolved_take(recorder, 0, WIRE_MESSAGE(WIRE_CLOCK, &clock), error);
}

static int window_finish(struct recorder *recorder, struct error *error)
{
    struct conductor *conductor = &recorder->conductor;

    if (clock_send(recorder, clock_monotonic(), error) ||
        resolved_take(recorder, 0, WIRE_MESSAGE(WIRE_WINDOW, &conductor->window), error))
        return -1;
    conductor_charge(conductor, assembler_report(recorder->assembler), clock_monotonic());
    if (schedule_steps_too_long(&conductor->schedule) &&
        notice_add(recorder, "steps_longer_than_window",
                   "At times the job's work did not repeat twice within the longest window. Busy "
                   "shares still hold; for whole steps, raise --max-window.",
                   error))
        return -1;
    if (conductor->plan.at_ns != INT64_MAX)
        return 0;
    return notice_add(recorder, "growth_limit",
                      "Recording stopped at --max-growth: CUPTI leaks a little of the job's memory "
                      "at each window. Later parts of the run were not observed.",
                      error);
}

/* Returns how many peers had news, or -1. */
static int recorder_turn(struct recorder *recorder, int64_t until_ns, struct error *error)
{
    bool conducts = !recorder->options->full;
    int64_t now_ns = clock_monotonic();
    int news;

    until_ns = min_i64(until_ns, recorder->clock_ns + CLOCK_NS);
    if (conducts)
        until_ns = min_i64(until_ns, recorder->conductor.deadline_ns);
    news = peers_serve(&recorder->peers, recorder->job.signals, until_ns - now_ns, error);
    if (news < 0)
        return -1;
    job_poll(&recorder->job);
    now_ns = clock_monotonic();
    if (conducts && conductor_advance(&recorder->conductor, &recorder->peers, now_ns) &&
        window_finish(recorder, error))
        return -1;
    return now_ns - recorder->clock_ns >= CLOCK_NS && clock_send(recorder, now_ns, error) ? -1
                                                                                          : news;
}

static int recorder_collect(struct recorder *recorder, struct error *error)
{
    const char *other = getenv("CUDA_INJECTION64_PATH");
    int64_t ended_ns;
    int news = 0;

    if (other && !text_ends_with(other, LIBRARY_SHIM) &&
        notice_add(recorder, "other_profiler",
                   "Nothing was recorded: another tool had set CUDA_INJECTION64_PATH.", error))
        return -1;
    while (!recorder->job.ended)
        if (recorder_turn(recorder, INT64_MAX, error) < 0)
            return -1;
    ended_ns = clock_monotonic();
    do
        news = recorder_turn(recorder, recorder->peers.all.count ? ended_ns + LINGER_NS : 0, error);
    while (news >= 0 && (news || recorder->peers.all.count) &&
           clock_monotonic() < ended_ns + (news ? 20 : 1) * LINGER_NS);
    if (news < 0 || (recorder->peers.all.count &&
                     notice_add(recorder, "process_outlived_command",
                                "A process was still running when the command ended; the rest of "
                                "its work was not recorded.",
                                error)))
        return -1;
    if (clock_send(recorder, ended_ns, error) || assembler_finish(recorder->assembler, error))
        return -1;
    return writer_finish(recorder->writer, error);
}

/* "train" for `python -u train.py`, else the program. Other arguments may hold secrets. */
static const char *command_label(char *const *command)
{
    for (char *const *word = command + 1; *word; word++)
        if (text_ends_with(*word, ".py") && !strpbrk(*word, " =\n"))
            return basename(*word);
    return basename(command[0]);
}

static int events_open(struct recorder *recorder, struct error *error)
{
    const char *path = recorder->options->events_path;
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    recorder->events = fd < 0 ? NULL : fdopen(fd, "w");
    if (recorder->events && fwrite(EVENTS_MAGIC, EVENTS_MAGIC_SIZE, 1, recorder->events) == 1)
        return 0;
    error_record(error, ERROR_SYSTEM, "cannot write %s: %m", path);
    if (fd >= 0 && !recorder->events)
        close(fd);
    return -1;
}

static int profile_begin(struct recorder *recorder, struct store *store, struct error *error)
{
    const struct recorder_options *options = recorder->options;
    struct wire_run run = {WIRE_VERSION,
                           options->full,
                           recorder->started_ns,
                           clock_read(CLOCK_REALTIME) - clock_monotonic(),
                           options->rows_per_second,
                           options->schedule.overhead};
    struct writer_options profile = {
        .name = options->name,
        .format = "cuda",
        .source = command_label(options->command),
        .mode = options->full ? PROFILE_CONTINUOUS : PROFILE_DUTY_CYCLED,
        .origin_ns = run.origin_ns,
        .wall_zero_ns = run.wall_zero_ns,
    };
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, HOST_NAME_MAX);
    if ((options->events_path && events_open(recorder, error)) ||
        events_append(recorder, 0, WIRE_WITH_TEXT(WIRE_RUN, &run, host), error) ||
        !(recorder->writer = writer_open(store, &profile, error)) ||
        !(recorder->assembler =
              assembler_create(recorder->writer, WIRE_WITH_TEXT(WIRE_RUN, &run, host), error)))
        return -1;
    recorder->resolver = resolver_create(&(struct resolver_sink){resolved_take, recorder});
    return recorder->resolver ? 0 : error_no_memory(error);
}

int recorder_run(struct store *store, const struct recorder_options *options,
                 struct recorder_result *result, struct error *error)
{
    struct recorder recorder = {
        .options = options,
        .conductor = {.options = options->schedule, .factor = options->factor},
        .peers = {.take = received_take, .context = &recorder},
    };
    char *full = text_format("%u", options->schedule.stall_share > 0 ? options->factor : 0);
    char *libraries = full ? libraries_find(error) : NULL;
    int status = full ? -1 : error_no_memory(error);

    recorder.started_ns = recorder.clock_ns = clock_monotonic();
    if (!libraries || peers_listen(&recorder.peers, error) ||
        profile_begin(&recorder, store, error) ||
        job_start(&recorder.job,
                  &(struct job_options){options->command, libraries, recorder.peers.socket_name,
                                        options->full ? full : NULL, options->python_frames},
                  error))
        goto out;
    status = recorder_collect(&recorder, error);
    peers_close(&recorder.peers);
    job_wait(&recorder.job);
    *result = (struct recorder_result){
        true, recorder.job.status, strdup(writer_name(recorder.writer)),
        recorder.clock_ns - recorder.started_ns, *assembler_totals(recorder.assembler)};
out:
    if (recorder.events)
        fclose(recorder.events);
    peers_close(&recorder.peers);
    resolver_destroy(recorder.resolver);
    assembler_destroy(recorder.assembler);
    writer_close(recorder.writer);
    job_release(&recorder.job);
    text_free(&recorder.scratch);
    free(libraries);
    free(full);
    return status;
}
