/*
 * Writes a profile with a planted answer, and asks the tools about it. Times are microseconds.
 * Any failure fails the test.
 */
#pragma once

#include <jansson.h>

#include "store/writer.h"

struct scene {
    const char *folder;
    struct store *store;
    struct writer *writer;
    char *name;
    int64_t shift_ns; /* added to every time */
    uint64_t correlation;
    /* What the next records take; tests may change them. */
    uint32_t process, thread, device, stack;
    struct activity like;
    json_t *answers;
};

/* Starts with one process, thread and device: an H200 with 132 multiprocessors. */
void scene_begin(struct scene *scene, const char *folder, enum profile_mode mode);
void scene_end(struct scene *scene);

uint32_t scene_add_thread(struct scene *scene);
uint32_t scene_add_device(struct scene *scene, int32_t number);
uint32_t scene_frame(struct scene *scene, uint32_t caller, enum frame_kind kind, const char *name,
                     const char *file, uint32_t line);
void scene_span(struct scene *scene, enum span_kind kind, const char *name, int64_t start,
                int64_t end);
void scene_operator(struct scene *scene, const char *name, const char *attributes,
                    uint64_t sequence, int64_t start, int64_t end);
/* A call that the activities added after it name as their launch. */
void scene_call(struct scene *scene, const char *name, int64_t start, int64_t end);
void scene_activity(struct scene *scene, const char *name, int64_t start, int64_t end);
/* A kernel, launched by a call that takes the 5 us before `launched`. */
void scene_kernel(struct scene *scene, const char *name, int64_t launched, int64_t start,
                  int64_t end);
/* Ends a window of a recording, in which the device was observed from `start` to `end`. */
void scene_window(struct scene *scene, int64_t start, int64_t end, int64_t slowdown);

/* Finishes the profile and calls a tool on it. `arguments` is JSON with ' for ". The result lasts
 * until scene_end(). */
const json_t *scene_ask(struct scene *scene, const char *tool, const char *arguments, ...)
    __attribute__((format(printf, 3, 4)));
/* The same for a call that must fail: its message. */
const char *scene_refusal(struct scene *scene, const char *tool, const char *arguments);

/* A path is keys and indexes: "rows.0.kernel". Only value_at() allows it to be absent. */
const json_t *value_at(const json_t *result, const char *path);
int64_t int_at(const json_t *result, const char *path);
double number_at(const json_t *result, const char *path);
const char *string_at(const json_t *result, const char *path);
size_t count_at(const json_t *result, const char *path);
/* The row of an array whose `key` is that string, or NULL. */
const json_t *row_with(const json_t *result, const char *path, const char *key, const char *value);
