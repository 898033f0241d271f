/* A progress bar on standard error, if that is a terminal and the work takes long. */
#pragma once

#include "util/progress.h"

struct progress_bar {
    struct progress progress; /* hand this to the work */
    int64_t next_ns;
    bool on_terminal, drawn;
};

/* Until progress_bar_end(), SIGINT and SIGTERM cancel the work, so that it can clean up. */
void progress_bar_begin(struct progress_bar *bar);
/* Erases the bar. If a signal came, the process now dies of it. */
void progress_bar_end(struct progress_bar *bar);
