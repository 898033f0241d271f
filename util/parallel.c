#include "util/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

struct tasks {
    void (*task)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
};

static void *work(void *argument)
{
    struct tasks *tasks = argument;

    for (size_t index; (index = atomic_fetch_add(&tasks->next, 1)) < tasks->count;)
        tasks->task(tasks->context, index);
    return NULL;
}

static size_t usable_processors(void)
{
    cpu_set_t set;

    return sched_getaffinity(0, sizeof(set), &set) == 0 ? (size_t)CPU_COUNT(&set)
                                                        : PARALLEL_THREAD_LIMIT;
}

void parallel_run(size_t count, void (*task)(void *context, size_t index), void *context)
{
    struct tasks tasks = {task, context, count, 0};
    pthread_t threads[PARALLEL_THREAD_LIMIT - 1];
    size_t processors = usable_processors(), started = 0;

    while (started + 1 < PARALLEL_THREAD_LIMIT && started + 1 < processors && started + 1 < count &&
           pthread_create(&threads[started], NULL, work, &tasks) == 0)
        started++;
    work(&tasks);
    while (started)
        pthread_join(threads[--started], NULL);
}

void parallel_run_if(bool worthwhile, size_t count, void (*task)(void *context, size_t index),
                     void *context)
{
    if (worthwhile)
        parallel_run(count, task, context);
    else
        work(&(struct tasks){task, context, count, 0});
}
