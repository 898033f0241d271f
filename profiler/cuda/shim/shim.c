/* The shim's life in a process: the driver's call to start it, the worker, fork and exit. */
#include "profiler/cuda/shim/shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "profiler/cuda/shim/images.h"
#include "profiler/cuda/shim/libraries.h"
#include "profiler/cuda/shim/modes.h"
#include "profiler/cuda/shim/outbox.h"
#include "profiler/cuda/shim/python.h"
#include "util/array.h"
#include "util/clock.h"

#define DETACH_WAIT_NS (6 * SECOND) /* the longest that a job's thread waits for the worker */
#define LAST_SEND_NS (3 * SECOND)

struct shim shim;

static bool full;
static atomic_bool started, working;

static void wait_while(bool (*condition)(void))
{
    struct timespec nap = clock_timespec(200 * MICROSECOND);
    int64_t deadline = clock_monotonic() + DETACH_WAIT_NS;

    while (!shim.off && condition() && clock_monotonic() < deadline)
        nanosleep(&nap, NULL);
}

static bool is_detaching(void)
{
    return shim.engaged && !shim.stuck;
}

static bool is_working(void)
{
    return working;
}

static void context_ending(void)
{
    shim.interrupting++;
    if (!full)
        wait_while(is_detaching);
    shim.interrupting--;
}

static void neighbour_starting(const char *call)
{
    if (shim.off)
        return;
    if (!atomic_exchange(&shim.yielded, true))
        outbox_notice("other_profiler", 1,
                      "Recording stopped when the job began to use CUPTI itself (%s), as "
                      "torch.profiler does: only one tool can.",
                      call);
    wait_while(is_detaching);
    if (shim.engaged)
        shim.abandoned = true;
}

static void process_exiting(void)
{
    if (shim.off || atomic_exchange(&shim.exiting, true))
        return;
    outbox_stop_listening();
    wait_while(is_working);
}

bool shim_precede_exit_handlers(void)
{
    return atexit(process_exiting) == 0;
}

/* CUDA does not work in a forked child, and flushing CUPTI there hangs. */
static void process_forked(void)
{
    if (!started)
        return;
    shim.off = true;
    shim.recording = false;
    outbox_forget();
}

static void farewell(void)
{
    struct wire_time goodbye = {clock_monotonic()};

    outbox_put_control(WIRE_MESSAGE(WIRE_GOODBYE, &goodbye));
    outbox_close(LAST_SEND_NS);
    shim.recording = false;
    shim.off = true;
}

static void *worker_run(void *unused)
{
    pthread_setname_np(pthread_self(), "stallscope");
    if (shim.gate)
        shim.gate->exempt(true);
    if (full)
        full_serve();
    else
        windows_serve();
    farewell();
    working = false;
    return unused;
}

/* The worker, and the threads that CUPTI starts from it, must never take the job's signals. */
static bool worker_start(void)
{
    sigset_t all, previous;
    pthread_t worker;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    working = true;
    if (pthread_create(&worker, NULL, worker_run, NULL))
        working = false;
    else
        pthread_detach(worker);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return working;
}

static void hello_send(void)
{
    static const char *const rank_variables[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                                 "SLURM_PROCID"};
    struct wire_hello hello = {WIRE_VERSION, -1, getpid(), clock_monotonic()};

    for (size_t i = 0; hello.rank < 0 && i < COUNT_OF(rank_variables); i++) {
        const char *value = getenv(rank_variables[i]);
        char *end = NULL;
        long rank = value ? strtol(value, &end, 10) : -1;

        if (value && end != value && !*end && rank >= 0 && rank <= INT32_MAX)
            hello.rank = (int32_t)rank;
    }
    outbox_put_control(WIRE_WITH_TEXT(WIRE_HELLO, &hello, program_invocation_short_name));
}

/* The driver starts the shim from within a call, which shows whether calls come through the gate.
 */
static const struct gate *gate_find(void)
{
    __typeof__(stallscope_gate) *find = dlsym(RTLD_DEFAULT, "stallscope_gate");
    const struct gate *gate = find ? find() : NULL;

    return gate && gate->size >= sizeof(*gate) && gate->inside() ? gate : NULL;
}

static bool shim_start(void)
{
    static const struct gate_hooks hooks = {context_ending, neighbour_starting, image_loaded,
                                            process_exiting};
    const char *factor = getenv(WIRE_FULL_VARIABLE);

    full = factor != NULL;
    shim.gate = gate_find();
    if (!shim.gate && !full) {
        outbox_notice("gate_missing", 1,
                      "Nothing was recorded in a process that did not keep LD_PRELOAD, or that "
                      "reaches the driver around it. Record it with --full.");
        return false;
    }
    if (shim.gate) {
        shim.gate->set_hooks(&hooks);
        if (shim.gate->has_neighbour())
            neighbour_starting("before CUDA started");
    }
    if (getenv(WIRE_PYTHON_VARIABLE))
        python_find();
    if (!driver_load() || (factor && (shim.yielded || !full_attach(strtoul(factor, NULL, 10)))))
        return false;
    return shim_precede_exit_handlers() && worker_start();
}

/* The driver calls this, through CUDA_INJECTION64_PATH. Failing would fail the job's cuInit. */
__attribute__((visibility("default"))) int InitializeInjection(void);

int InitializeInjection(void)
{
    const char *socket_name = getenv(WIRE_SOCKET_VARIABLE);

    if (atomic_exchange(&started, true))
        return 1;
    if (!socket_name || pthread_atfork(NULL, NULL, process_forked) ||
        !outbox_connect(socket_name)) {
        shim.off = true;
        return 1;
    }
    hello_send();
    if (!shim_start())
        farewell();
    return 1;
}
