#include "profiler/collector/job.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profiler/collector/libraries.h"
#include "profiler/wire/wire.h"
#include "util/array.h"

#define EXIT_CANNOT_RUN 126

static bool is_runnable(const char *path, bool *exists)
{
    struct stat status;

    if (stat(path, &status))
        return false;
    *exists = true;
    return S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

int job_check(const char *program, struct error *error)
{
    const char *folders = getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";
    bool exists = false, found = strchr(program, '/') && is_runnable(program, &exists);

    while (!found && !strchr(program, '/') && folders) {
        int size = (int)strcspn(folders, ":");
        char *path = text_format("%.*s%s%s", size, folders, size ? "/" : "", program);

        if (!path)
            return error_no_memory(error);
        found = is_runnable(path, &exists);
        free(path);
        folders = folders[size] ? folders + size + 1 : NULL;
    }
    if (found)
        return 0;
    return exists ? error_set(error, ERROR_INVALID, "%s: not an executable file", program)
                  : error_set(error, ERROR_NOT_FOUND, "%s: command not found", program);
}

/* Adds to a list that the user may have set, after their entries. */
static void variable_extend(const char *name, const char *entry)
{
    const char *old = getenv(name);
    char *value = text_format("%s%s%s", old ? old : "", old && old[0] ? ":" : "", entry);

    if (value)
        setenv(name, value, 1);
    free(value);
}

/* NULL removes it. */
static void variable_set(const char *name, const char *value)
{
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

static void environment_prepare(const struct job_options *options)
{
    char *gate = text_format("%s/" LIBRARY_GATE, options->library_folder);
    char *shim = text_format("%s/" LIBRARY_SHIM, options->library_folder);

    if (gate && shim) {
        /* LD_PRELOAD has no way to quote these. The shim then says that the gate is missing. */
        if (!strpbrk(gate, ": "))
            variable_extend("LD_PRELOAD", gate);
        /* A job built with AddressSanitizer refuses to start behind a preloaded library. */
        variable_extend("ASAN_OPTIONS", "verify_asan_link_order=0");
        setenv("CUDA_INJECTION64_PATH", shim, 0);
        setenv("NVTX_INJECTION64_PATH", shim, 0);
        setenv(WIRE_SOCKET_VARIABLE, options->socket_name, 1);
        variable_set(WIRE_FULL_VARIABLE, options->full);
        variable_set(WIRE_PYTHON_VARIABLE, options->python_frames ? "1" : NULL);
    }
    free(gate);
    free(shim);
}

/* In the child. It never returns. */
static void job_become(const struct job *job, const struct job_options *options,
                       const struct sigaction *child_action)
{
    environment_prepare(options);
    sigaction(SIGCHLD, child_action, NULL);
    sigprocmask(SIG_SETMASK, &job->mask_before, NULL);
    execvp(options->command[0], options->command);
    dprintf(STDERR_FILENO, "stallscope: %s: %m\n", options->command[0]);
    _exit(EXIT_CANNOT_RUN);
}

int job_start(struct job *job, const struct job_options *options, struct error *error)
{
    /* Stopping, and faults, stay this process's own. */
    static const int unpassed[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS,
                                   SIGFPE,  SIGILL,  SIGTRAP, SIGSYS};
    struct sigaction child_action;
    sigset_t passed;

    sigfillset(&passed);
    for (size_t i = 0; i < COUNT_OF(unpassed); i++)
        sigdelset(&passed, unpassed[i]);
    *job = (struct job){.signals = signalfd(-1, &passed, SFD_CLOEXEC | SFD_NONBLOCK)};
    if (job->signals < 0)
        return error_errno(error, "cannot watch for signals");
    sigprocmask(SIG_BLOCK, &passed, &job->mask_before);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child_action);
    job->pid = fork();
    if (job->pid == 0)
        job_become(job, options, &child_action);
    return job->pid < 0 ? error_errno(error, "cannot start %s", options->command[0]) : 0;
}

/*
 * A terminal signals the whole foreground group, the job included; passing that on would deliver it
 * twice. The exception is a hang-up, which goes to the session's leader alone.
 */
static bool is_for_job(const struct signalfd_siginfo *info)
{
    if (info->ssi_code == SI_KERNEL)
        return info->ssi_signo == SIGHUP && getsid(0) == getpid();
    return (info->ssi_code == SI_USER || info->ssi_code == SI_QUEUE ||
            info->ssi_code == SI_TKILL) &&
           (pid_t)info->ssi_pid != getpid();
}

void job_poll(struct job *job)
{
    struct signalfd_siginfo info;

    while (read(job->signals, &info, sizeof(info)) == sizeof(info))
        if (!job->ended && is_for_job(&info))
            kill(job->pid, (int)info.ssi_signo);
    if (!job->ended)
        job->ended = waitpid(job->pid, &job->status, WNOHANG) != 0;
}

void job_wait(struct job *job)
{
    for (job_poll(job); !job->ended; job_poll(job))
        poll(&(struct pollfd){job->signals, POLLIN, 0}, 1, 1000);
}

void job_release(struct job *job)
{
    if (!job->pid)
        return;
    if (job->pid > 0)
        job_poll(job);
    close(job->signals);
    sigprocmask(SIG_SETMASK, &job->mask_before, NULL);
}
