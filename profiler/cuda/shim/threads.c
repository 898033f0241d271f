#include "profiler/cuda/shim/threads.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "profiler/cuda/shim/outbox.h"
#include "profiler/cuda/shim/shim.h"

#define THREAD_NAME_BYTES 16 /* the kernel's limit */

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct job_thread *threads;
static pthread_once_t set_up = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool has_key;

static void thread_free(void *thread)
{
    struct job_thread *self = thread, **link = &threads;

    /* In a forked child the lock may belong to a thread that no longer exists. */
    if (shim.off)
        return;
    pthread_mutex_lock(&list_lock);
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    pthread_mutex_unlock(&list_lock);
    stack_cache_free(&self->stacks);
    array_free(&self->ranges);
    text_free(&self->range_names);
    free(self);
}

static void key_create(void)
{
    has_key = pthread_key_create(&key, thread_free) == 0;
}

struct job_thread *thread_self(void)
{
    struct job_thread *self;

    pthread_once(&set_up, key_create);
    if (!has_key)
        return NULL;
    self = pthread_getspecific(key);
    if (self)
        return self;
    self = calloc(1, sizeof(*self));
    if (!self || pthread_setspecific(key, self)) {
        free(self);
        return NULL;
    }
    self->id = (uint32_t)gettid();
    pthread_mutex_init(&self->lock, NULL);
    pthread_mutex_lock(&list_lock);
    self->next = threads;
    threads = self;
    pthread_mutex_unlock(&list_lock);
    return self;
}

uint32_t thread_announce(struct job_thread *self)
{
    struct wire_id thread = {self->id};
    char name[THREAD_NAME_BYTES + 1] = "";

    if (!self->announced && !prctl(PR_GET_NAME, name))
        self->announced = outbox_put(WIRE_WITH_TEXT(WIRE_THREAD, &thread, name));
    return self->id;
}

void threads_visit(void (*visit)(struct job_thread *thread, void *context), void *context)
{
    pthread_mutex_lock(&list_lock);
    for (struct job_thread *each = threads; each; each = each->next)
        visit(each, context);
    pthread_mutex_unlock(&list_lock);
}
