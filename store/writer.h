/*
 * The one way data enters a store.
 *
 *     writer_open
 *     any writer_add_* calls, then writer_commit_window; again for each window
 *     writer_finish
 *     writer_close
 *
 * Records of a window may come in any order. The add calls cannot fail: the first failure sticks,
 * later ids are 0, and the next commit or finish reports it. Ids last for the writer's life.
 *
 * An imported profile appears only at writer_finish, whole. A recorded one is visible from
 * writer_open, and each committed window survives the writer's death.
 */
#pragma once

#include "store/store.h"

struct writer;

struct writer_options {
    const char *name; /* NULL: made from `source` */
    const char *format, *source;
    enum profile_mode mode;
    int64_t origin_ns;    /* a recording's time zero; an import's is its first event */
    int64_t wall_zero_ns; /* the epoch time at which the records' clock reads 0, if known */
    /* An import's files, and their state: see store_find_import(). Both may be NULL. */
    const char *identity, *fingerprint;
    int64_t segment_bytes; /* a new segment starts after about this many; 0 for the default */
};

struct writer *writer_open(struct store *store, const struct writer_options *options,
                           struct error *error);
/* The profile's name in the catalogue. An import's is final after writer_finish. */
const char *writer_name(const struct writer *writer);
/* Joins, summarises and stores the records added since the last commit. `cost` may be NULL. */
int writer_commit_window(struct writer *writer, const struct window_cost *cost,
                         struct error *error);
/* Stores caveats, properties and the run's end, without making a window. */
int writer_sync(struct writer *writer, struct error *error);
/* Commits any records that are left, and publishes the profile. */
int writer_finish(struct writer *writer, struct error *error);
/* Discards an unfinished import. Accepts NULL. */
void writer_close(struct writer *writer);

/*
 * Makes an import hold a recording, with windows and coverage: call it before the first record.
 * The arguments are as in writer_options. The profile still appears only at writer_finish.
 */
void writer_set_mode(struct writer *writer, enum profile_mode mode, int64_t origin_ns,
                     int64_t wall_zero_ns);
/*
 * States the epoch time at which the clock of the file being imported reads 0: that is 0 itself if
 * its times are epoch times. Any time before the file ends will do. It aligns a job's ranks.
 */
void writer_set_wall_zero(struct writer *writer, int64_t wall_zero_ns);
/* For the importer: moves the records since the last call onto the profile's clock. */
void writer_end_file(struct writer *writer);
/* For the importer: the first rank among the file's processes and devices, or RANK_NONE. */
int32_t writer_file_rank(const struct writer *writer);
/* For the importer: gives them all this rank. */
void writer_set_file_rank(struct writer *writer, int32_t rank);
/* For the importer: a private folder that is removed with the writer, even if that is killed. */
const char *writer_scratch(struct writer *writer, struct error *error);
/* Does what writer_finish() does, but publishes nothing. */
int writer_rehearse(struct writer *writer, struct error *error);
/* After writer_finish(): the new name of an earlier import of the same files, or NULL. */
const char *writer_previous_name(const struct writer *writer);
/* Whether a failure has stuck, so that a long loop can stop early. */
bool writer_failed(const struct writer *writer);

/* These return the same id for the same value. Invalid UTF-8 is repaired; "" is 0. */
string_id writer_string(struct writer *writer, const char *bytes, size_t size);
string_id writer_cstring(struct writer *writer, const char *string); /* NULL is 0 */
/* What an id stands for, for the writer's life. "" for 0. */
const char *writer_text(const struct writer *writer, string_id id);
uint32_t writer_frame(struct writer *writer, const struct frame *frame);
uint32_t writer_shape(struct writer *writer, const struct launch_shape *shape);
uint32_t writer_code(struct writer *writer, uint64_t checksum, const void *image, size_t size);

/* Each makes a new id. The set calls replace what is known about one. */
uint32_t writer_add_process(struct writer *writer, const struct process *process);
uint32_t writer_add_thread(struct writer *writer, const struct thread *thread);
uint32_t writer_add_device(struct writer *writer, const struct device *device);
void writer_set_process(struct writer *writer, uint32_t id, const struct process *process);
void writer_set_thread(struct writer *writer, uint32_t id, const struct thread *thread);
void writer_set_device(struct writer *writer, uint32_t id, const struct device *device);

void writer_add_activity(struct writer *writer, const struct activity *activity);
void writer_add_span(struct writer *writer, const struct span *span);
/* Recordings only. */
void writer_add_coverage(struct writer *writer, const struct coverage *coverage);
/* Totals and samples are independent: a source adds both. Repeated keys add up. */
void writer_add_stall_total(struct writer *writer, const struct stall_total *total);
void writer_add_stall_sample(struct writer *writer, const struct stall_sample *sample);
void writer_add_counter(struct writer *writer, const struct counter_sample *sample);
void writer_add_memory_event(struct writer *writer, const struct memory_event *event);
void writer_add_kernel_metric(struct writer *writer, const struct kernel_metric *metric);

/* The run, or an event that is not kept, reached this time: trace_wall_ns covers it. */
void writer_extend(struct writer *writer, int64_t time_ns);

/*
 * Something that limits what the profile can say. `code` is a stable snake_case name. Equal codes
 * and messages merge, and their counts add up.
 */
void writer_add_caveat(struct writer *writer, const char *code, uint64_t count, const char *format,
                       ...) __attribute__((format(printf, 4, 5)));

/* A fact about the whole profile; docs/store.md lists the keys. The last value stands. */
void writer_set_property(struct writer *writer, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
