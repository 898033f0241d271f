/* The recorded command: started with the profiler in its environment, and otherwise untouched. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "util/error.h"

struct job_options {
    char *const *command;
    const char *library_folder;
    const char *socket_name;
    const char *full; /* the value of WIRE_FULL_VARIABLE, or NULL */
    bool python_frames;
};

struct job {
    pid_t pid;
    int signals; /* readable when job_poll() has something to do */
    bool ended;
    int status; /* as from waitpid */
    sigset_t mask_before;
};

/* Fails as a shell would for a command that cannot be run, with ERROR_NOT_FOUND or ERROR_INVALID.
 */
int job_check(const char *program, struct error *error);
int job_start(struct job *job, const struct job_options *options, struct error *error);
/* Passes on the signals that were sent to this process, and notices the job's end. */
void job_poll(struct job *job);
void job_wait(struct job *job);
/* Gives this process its signals back. Accepts a zeroed job. */
void job_release(struct job *job);
