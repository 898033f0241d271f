#include "cli/progress_bar.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "util/array.h"
#include "util/clock.h"

#define QUIET_NS (200 * MILLISECOND)
#define FRAME_NS (100 * MILLISECOND)
#define ERASE_LINE "\r\033[K"

static const int stop_signals[] = {SIGINT, SIGTERM};

static volatile sig_atomic_t caught; /* a handler has nowhere else to write */

static void catch_signal(int number)
{
    caught = number;
}

/* A signal that is ignored, as under nohup, stays so. The handler serves once: a second one kills.
 */
static void swap_handlers(void (*from)(int), void (*to)(int))
{
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        struct sigaction old, action = {.sa_handler = to, .sa_flags = SA_RESETHAND};

        if (sigaction(stop_signals[i], NULL, &old) == 0 && old.sa_handler == from)
            sigaction(stop_signals[i], &action, NULL);
    }
}

static void draw(uint64_t done, uint64_t total)
{
    static const char full[] = "##############################";
    const int width = sizeof(full) - 1;
    double share = (double)done / (double)total;

    (void)fprintf(stderr, ERASE_LINE "%s [%-*.*s] %3.0f%% of %.1f MB",
                  done < total ? "reading  " : "analysing", width, (int)(share * width), full,
                  share * 100, (double)total / 1e6);
}

static bool report(void *context, uint64_t done, uint64_t total)
{
    struct progress_bar *bar = context;

    if (bar->on_terminal && total &&
        (clock_monotonic() >= bar->next_ns || (bar->drawn && done == total))) {
        draw(done, total);
        bar->drawn = true;
        bar->next_ns = clock_monotonic() + FRAME_NS;
    }
    return !caught;
}

void progress_bar_begin(struct progress_bar *bar)
{
    *bar = (struct progress_bar){
        {report, bar}, clock_monotonic() + QUIET_NS, isatty(STDERR_FILENO), false};
    swap_handlers(SIG_DFL, catch_signal);
}

void progress_bar_end(struct progress_bar *bar)
{
    if (bar->drawn)
        (void)fputs(ERASE_LINE, stderr);
    bar->drawn = false;
    swap_handlers(catch_signal, SIG_DFL);
    if (caught)
        (void)raise(caught);
}
