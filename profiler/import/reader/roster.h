/*
 * What back ends share on the way to the writer: ids for the processes, threads and devices of one
 * file, checks on times, and counts of what was left out. Only those that a record uses reach the
 * profile. Running out of memory sticks, and roster_finish() reports it.
 */
#pragma once

#include "profiler/import/reader/details.h"
#include "store/writer.h"
#include "util/intern.h"
#include "util/map.h"

struct roster_entry;

/* Starts as {.writer = writer}. */
struct roster {
    struct writer *writer;
    string_id host, vendor; /* for every process and device that has none of its own */
    int64_t latest_ns;      /* the latest end so far */
    bool out_of_memory;

    /* Private. */
    struct map entry_by_key, kernel_names;
    ARRAY_OF(struct roster_entry *) entries;
    struct roster_entry *recent[3][16]; /* by kind, and by the last bits of the number */
    struct intern symbols;
    struct arena arena;
    struct process spare_process;
    struct device spare_device;
    uint64_t invalid_times;
};

/* The writer's id, made on first use. */
uint32_t roster_process(struct roster *roster, int64_t pid);
uint32_t roster_thread(struct roster *roster, int64_t pid, int64_t tid);
uint32_t roster_device(struct roster *roster, int64_t number);

/* The description, to fill in at any time before roster_finish(). Never NULL. */
struct process *roster_describe_process(struct roster *roster, int64_t pid);
struct device *roster_describe_device(struct roster *roster, int64_t number);
/* Traces list every process on the machine: a name is stored only if its owner is used. */
void roster_name_process(struct roster *roster, int64_t pid, const char *name);
void roster_name_thread(struct roster *roster, int64_t pid, int64_t tid, const char *name);

/* A kernel symbol's name: demangled, and without AMD's descriptor suffix. */
string_id roster_kernel_name(struct roster *roster, const char *symbol, size_t size);

/* These leave out, and count, a record that ends before it starts or lies outside any clock. */
void roster_add_activity(struct roster *roster, const struct activity *activity);
void roster_add_span(struct roster *roster, const struct span *span);
void roster_add_counter(struct roster *roster, const struct counter_sample *sample);
void roster_add_memory_event(struct roster *roster, const struct memory_event *event);
void roster_extend(struct roster *roster, int64_t time_ns);
/* Names the copy after its direction and memory. */
void roster_add_copy(struct roster *roster, struct activity copy);
/*
 * Adds a range that the program named. PyTorch's "aten::mm, seq = 7, op_id = 9, sizes = [...]"
 * becomes an operator, "ProfilerStep#3" a step, and any other text an annotation.
 */
void roster_add_range(struct roster *roster, struct span span, const char *text);

/* A caveat for `count` records, called `what`, that no analysis uses. Nothing if it is 0. */
void roster_report_skipped(struct roster *roster, uint64_t count, const char *what);
/* A caveat for ranges that had no end and were given the trace's. Nothing if `count` is 0. */
void roster_report_unclosed(struct roster *roster, uint64_t count);
/* A caveat for GPU zones that became frames instead of work. Nothing if `count` is 0. */
void roster_report_frames(struct roster *roster, uint64_t count);
/* Marks stall counts as thinned by an unknown factor, or made from ratios. */
void roster_report_ratios_only(struct roster *roster, const char *why);
/* The caveat that says what the format lacks. */
void roster_report_limits(struct roster *roster, const char *message);

/* Notes the result of an allocation, and returns it. */
static inline bool roster_check(struct roster *roster, bool allocated)
{
    roster->out_of_memory |= !allocated;
    return allocated;
}

/* Writes descriptions and caveats and frees the roster. Returns `result`, or its own failure. */
int roster_finish(struct roster *roster, int result, struct error *error);

/* The sum, or a time that the roster refuses if it does not fit. */
static inline int64_t time_add(int64_t time_ns, int64_t offset_ns)
{
    int64_t sum;

    return __builtin_add_overflow(time_ns, offset_ns, &sum) ? INT64_MAX : sum;
}
