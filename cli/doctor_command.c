/* Finds out what works on this host by trying it: the store, the driver, then a real recording. */
#include <inttypes.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/recording.h"
#include "profiler/collector/libraries.h"
#include "store/claim.h"

#define INDENT "        "
#define TEST_SECONDS "3"

static bool check_print(bool passed, const char *subject, const char *detail)
{
    printf("%-7s %s: %s\n", passed ? "ok" : "FAILED", subject, detail);
    fflush(stdout);
    return passed;
}

static bool store_check(const char *folder)
{
    struct error error = {0};
    struct store *store = store_open(folder, &error);
    bool passed = store && access(store_folder(store), W_OK) == 0;

    check_print(passed, "store",
                !store   ? error_message(&error)
                : passed ? store_folder(store)
                         : "it is read-only; choose another with --store");
    store_close(store);
    error_clear(&error);
    return passed;
}

/* The probe prints its own findings. A broken driver can take a process down, so it is not this
 * one. */
static bool driver_check(char *probe)
{
    char *command[] = {probe, NULL};
    int status;
    pid_t pid;

    if (posix_spawn(&pid, probe, NULL, NULL, command, environ) || waitpid(pid, &status, 0) < 0 ||
        !WIFEXITED(status))
        return check_print(false, "driver", "the test program crashed or could not start");
    return WEXITSTATUS(status) == 0;
}

static bool results_check(const struct recorder_result *result)
{
    const struct assembler_totals *totals = &result->totals;
    char *traced = text_format(
        "%" PRIu64 " kernels in %" PRIu64 " windows; the longest pause was %.0f ms",
        totals->activities, totals->windows, (double)totals->longest_pause_ns / MILLISECOND);
    char *sampled = text_format("%" PRIu64 " samples", totals->stall_samples);
    bool passed = check_print(result->status == 0, "test job",
                              result->status ? "it failed under the profiler; please report this"
                                             : "it ran to its end under the profiler");

    passed &= check_print(totals->activities, "tracing", traced ? traced : "");
    passed &= check_print(totals->stall_samples, "stall sampling", sampled ? sampled : "");
    free(traced);
    free(sampled);
    return passed;
}

static bool recording_check(char *probe)
{
    char *command[] = {probe, TEST_SECONDS, NULL};
    struct recorder_options options = {
        .command = command,
        .factor = 16,
        .schedule = {.overhead = 1,
                     .stall_share = 0.5,
                     .window_ns = 50 * MILLISECOND,
                     .interval_ns = 100 * MILLISECOND},
    };
    char *folder =
        text_format("%s/stallscope-doctor-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    struct recorder_result result = {0};
    struct error error = {0};
    struct store *store;
    bool passed;

    if (!folder || !mkdtemp(folder)) {
        free(folder);
        return check_print(false, "test job", "cannot make a temporary folder; set TMPDIR");
    }
    store = store_open(folder, &error);
    if (!store || recorder_run(store, &options, &result, &error)) {
        passed = check_print(false, "test job", error_message(&error));
    } else {
        passed = results_check(&result);
        if (result.name)
            recording_print_caveats(store, result.name, stdout, INDENT);
    }
    store_close(store);
    folder_remove(folder);
    error_clear(&error);
    free(result.name);
    free(folder);
    return passed;
}

static int run(const struct command_call *call, struct error *error)
{
    bool imports = store_check(call->store_folder), records;
    char *libraries = libraries_find(error);
    char *probe = libraries ? text_format("%s/" LIBRARY_PROBE, libraries) : NULL;

    records = check_print(probe, "CUDA profiler", libraries ? libraries : error_message(error)) &&
              driver_check(probe) && recording_check(probe);
    if (imports)
        puts(records ? "Everything works."
                     : "Importing traces and serving them work without the rest.");
    free(libraries);
    free(probe);
    return imports && records ? 0 : 1;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Say what works on this host, and how to fix the rest",
    .description = "It records a small test kernel for " TEST_SECONDS " s, into a temporary store. "
                   "The exit status is 0 if everything works.",
    .run = run,
};
