#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "cli/command.h"
#include "cli/recording.h"
#include "profiler/collector/job.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define DEFAULT_ROWS_PER_SECOND 100

static int64_t milliseconds(const json_t *options, const char *name)
{
    return (int64_t)(argument_number(options, name) * MILLISECOND);
}

static struct recorder_options options_read(const struct command_call *call)
{
    const json_t *given = call->options;
    bool full = argument_boolean(given, "full");
    int64_t growth_bytes = argument_integer(given, "max_growth") << 20;

    return (struct recorder_options){
        .command = call->operands,
        .name = argument_string(given, "name"),
        .events_path = argument_string(given, "save_events"),
        .full = full,
        .python_frames = argument_boolean(given, "python_frames"),
        .factor = (uint32_t)argument_integer(given, "sampling_factor"),
        .rows_per_second = argument_given(given, "stall_rows")
                               ? argument_number(given, "stall_rows")
                           : full ? 0
                                  : DEFAULT_ROWS_PER_SECOND,
        .schedule = {.overhead = argument_number(given, "overhead") / 100,
                     .stall_share = argument_number(given, "stall_share") / 100,
                     .window_ns = milliseconds(given, "window"),
                     .max_window_ns = milliseconds(given, "max_window"),
                     .interval_ns = milliseconds(given, "interval"),
                     .window_limit = growth_bytes / SCHEDULE_GROWTH_BYTES,
                     .seed = (uint64_t)clock_read(CLOCK_REALTIME)},
    };
}

static void summary_print(struct store *store, const struct recorder_result *result, bool full)
{
    const struct assembler_totals *totals = &result->totals;

    fprintf(stderr,
            "stallscope: recorded %s: %" PRIu64 " GPU activities and %" PRIu64 " stall samples",
            result->name, totals->activities, totals->stall_samples);
    if (!full)
        fprintf(stderr, " in %" PRIu64 " windows, which cost about %.0f ms of %.1f s",
                totals->windows, (double)totals->cost_ns / MILLISECOND,
                (double)result->wall_ns / SECOND);
    fputs("\n", stderr);
    recording_print_caveats(store, result->name, stderr, "stallscope: note: ");
    fprintf(stderr, "stallscope: next: stallscope triage %s\n", result->name);
}

/* Ends as the job did, so that a parent that looks at the signal sees the same one. */
static int status_pass_on(int status)
{
    sigset_t signals;

    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&signals);
    sigaddset(&signals, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

static int run(const struct command_call *call, struct error *error)
{
    struct recorder_options options = options_read(call);
    struct recorder_result result = {0};
    struct store *store;
    int status;

    if (job_check(options.command[0], error)) {
        fprintf(stderr, "stallscope: %s\n", error_message(error));
        return error->kind == ERROR_NOT_FOUND ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
    }
    store = store_open(call->store_folder, error);
    if (!store)
        return -1;
    status = recorder_run(store, &options, &result, error);
    /* A closed stderr must not replace the job's exit status. */
    signal(SIGPIPE, SIG_IGN);
    if (result.ran && status)
        fprintf(stderr, "stallscope: recording stopped early: %s\n", error_message(error));
    else if (result.ran && result.name)
        summary_print(store, &result, options.full);
    free(result.name);
    store_close(store);
    return result.ran ? status_pass_on(result.status) : -1;
}

const struct command record_command = {
    .name = "record",
    .summary = "Run a CUDA program and profile it",
    .description = "The program needs no change. Its input, output, signals and exit status pass "
                   "through. By default it is observed in short windows, within a budget.",
    .operands = "[--] COMMAND...",
    .minimum_operands = 1,
    .operands_end_options = true,
    .options =
        (const struct parameter[]){
            {.name = "name",
             .description = "The profile's name. The default comes from the command.",
             .placeholder = "NAME"},
            {.name = "overhead",
             .description = "The share of the run that profiling may cost, after a first 0.5 s.",
             .type = PARAMETER_NUMBER,
             .fallback = "1",
             .minimum = 0.001,
             .maximum = 100,
             .placeholder = "PERCENT"},
            {.name = "full",
             .description = "Observe everything, whatever it costs: for short runs.",
             .type = PARAMETER_BOOLEAN},
            {.name = "python_frames",
             .description = "Add Python frames to stacks. This has not yet run on a real GPU.",
             .type = PARAMETER_BOOLEAN},
            {.name = "window",
             .description = "A fixed window length. By default it follows the job's steps.",
             .type = PARAMETER_NUMBER,
             .minimum = 1,
             .maximum = 60000,
             .placeholder = "MS"},
            {.name = "max_window",
             .description = "The longest that a window grows.",
             .type = PARAMETER_NUMBER,
             .fallback = "2000",
             .minimum = 20,
             .maximum = 60000,
             .placeholder = "MS"},
            {.name = "interval",
             .description = "The mean time between windows, unless the budget needs more.",
             .type = PARAMETER_NUMBER,
             .fallback = "100",
             .minimum = 1,
             .maximum = 86400000,
             .placeholder = "MS"},
            {.name = "stall_share",
             .description = "The part of the budget for stall samples; 0 takes none.",
             .type = PARAMETER_NUMBER,
             .fallback = "50",
             .maximum = 90,
             .placeholder = "PERCENT"},
            {.name = "sampling_factor",
             .description = "Each multiprocessor takes a stall sample every 2^N cycles.",
             .type = PARAMETER_INTEGER,
             .fallback = "16",
             .minimum = WIRE_FACTOR_MIN,
             .maximum = WIRE_FACTOR_MAX,
             .placeholder = "N"},
            {.name = "stall_rows",
             .description =
                 "Per-instruction rows kept a second: 100 by default, all with --full or 0.",
             .type = PARAMETER_NUMBER,
             .maximum = 1e9,
             .placeholder = "N"},
            {.name = "max_growth",
             .description = "How much of a process's memory CUPTI may leak; 0 for no limit.",
             .type = PARAMETER_INTEGER,
             .fallback = "160",
             .maximum = 1 << 20,
             .placeholder = "MB"},
            {.name = "save_events",
             .description = "Also save the events to a file that `import` reads.",
             .placeholder = "FILE"},
            {0}},
    .run = run,
};
