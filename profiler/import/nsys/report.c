/* Nsight Systems' own .nsys-rep, whose layout is private: the user's nsys exports it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profiler/import/format.h"
#include "profiler/import/nsys/nsys.h"
#include "util/clock.h"

#define EXPORT_COMMAND "nsys export --type sqlite --output trace.sqlite FILE.nsys-rep"
#define POLL_NS (20 * MILLISECOND)
#define LOG_TAIL_BYTES 400

static bool detect(const char *head, size_t size)
{
    (void)size;
    return text_starts_with(head, "NVIDIA Tegra Profiler Report");
}

/* Its output goes to the log, because ours may be carrying a protocol. Returns an errno value. */
static int start_export(const char *report, const char *database, const char *log, pid_t *child)
{
    const char *const arguments[] = {"nsys", "export",   "--type", "sqlite", "--force-overwrite",
                                     "true", "--output", database, report,   NULL};
    posix_spawn_file_actions_t actions;
    int status = posix_spawn_file_actions_init(&actions);

    if (status)
        return status;
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    status = posix_spawnp(child, "nsys", &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

static int fail_with_log(const char *log, struct error *error)
{
    char tail[LOG_TAIL_BYTES + 1] = "";
    int file = open(log, O_RDONLY | O_CLOEXEC);

    if (file >= 0) {
        off_t size = lseek(file, 0, SEEK_END);
        ssize_t count =
            pread(file, tail, LOG_TAIL_BYTES, size > LOG_TAIL_BYTES ? size - LOG_TAIL_BYTES : 0);

        for (ssize_t i = 0; i < count; i++)
            if ((unsigned char)tail[i] < ' ')
                tail[i] = ' ';
        close(file);
    }
    return error_set(error, ERROR_INVALID,
                     "nsys could not export the report (it must be as new as the one that made "
                     "it): %s",
                     tail);
}

static int await_export(struct input *input, pid_t child, const char *log, struct error *error)
{
    struct timespec pause = clock_timespec(POLL_NS);
    pid_t ended;
    int status;

    while ((ended = waitpid(child, &status, WNOHANG)) == 0) {
        if (input_progress(input, 0, 1, error) < 0) {
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
            return -1;
        }
        nanosleep(&pause, NULL);
    }
    if (ended < 0)
        return error_errno(error, "cannot wait for nsys");
    return WIFEXITED(status) && WEXITSTATUS(status) == 0 ? 0 : fail_with_log(log, error);
}

static void discard(char *path)
{
    if (path)
        unlink(path);
    free(path);
}

static int read_report(struct input *input, struct writer *writer, struct error *error)
{
    const char *copy = input_plain_file(input, error);

    if (!copy)
        return -1;

    /* nsys goes by the file's extension. */
    char *report = text_format("%s.nsys-rep", copy), *log = text_format("%s.log", copy);
    char *database = text_format("%s.sqlite", copy);
    struct input *export = NULL;
    int result = -1;
    pid_t child;

    if (!report || !log || !database) {
        error_no_memory(error);
    } else if (symlink(basename(copy), report) < 0) {
        error_errno(error, "cannot link the report in the scratch folder");
    } else if ((errno = start_export(report, database, log, &child))) {
        error_set(error, ERROR_INVALID,
                  "a .nsys-rep is read through nsys, which could not be run (%m). Put nsys on the "
                  "PATH, or import the result of `" EXPORT_COMMAND "`");
    } else if (await_export(input, child, log, error) == 0) {
        export = input_open_file(database, input_options(input), error);
        result = export ? nsys_read(export, writer, error) : fail_with_log(log, error);
    }
    input_close(export);
    discard(report);
    discard(log);
    discard(database);
    return result;
}

const struct import_format nsys_report_format = {
    .name = "nsys",
    .description = "Nsight Systems reports",
    .detect = detect,
    .read = read_report,
};
