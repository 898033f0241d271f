#include "tests/support/scene.h"

#include <stdio.h>

#include "mcp/tool.h"
#include "tests/support/unit.h"
#include "util/clock.h"
#include "util/text.h"

static int64_t time_of(const struct scene *scene, int64_t microseconds)
{
    return scene->shift_ns + microseconds * MICROSECOND;
}

uint32_t scene_add_thread(struct scene *scene)
{
    return writer_add_thread(scene->writer,
                             &(struct thread){scene->process, 100 + scene->thread, 0});
}

uint32_t scene_add_device(struct scene *scene, int32_t number)
{
    return writer_add_device(scene->writer,
                             &(struct device){number, RANK_NONE,
                                              .name = writer_cstring(scene->writer, "NVIDIA H200"),
                                              .compute_major = 9, .multiprocessors = 132});
}

void scene_begin(struct scene *scene, const char *folder, enum profile_mode mode)
{
    struct writer_options options = {.format = "scene", .source = "scene", .mode = mode};
    struct error error = {0};

    *scene = (struct scene){
        .folder = folder, .store = store_open(folder, &error), .answers = json_array()};
    assert_ok(scene->store ? 0 : -1, &error);
    scene->writer = writer_open(scene->store, &options, &error);
    assert_ok(scene->writer ? 0 : -1, &error);
    scene->process =
        writer_add_process(scene->writer, &(struct process){.pid = 100, .rank = RANK_NONE});
    scene->thread = scene_add_thread(scene);
    scene->device = scene_add_device(scene, 0);
}

void scene_end(struct scene *scene)
{
    writer_close(scene->writer);
    store_close(scene->store);
    json_decref(scene->answers);
    free(scene->name);
}

uint32_t scene_frame(struct scene *scene, uint32_t caller, enum frame_kind kind, const char *name,
                     const char *file, uint32_t line)
{
    return writer_frame(scene->writer,
                        &(struct frame){caller, kind, writer_cstring(scene->writer, name),
                                        writer_cstring(scene->writer, file), line});
}

static void span_add(struct scene *scene, struct span span, const char *name, int64_t start,
                     int64_t end)
{
    span.start_ns = time_of(scene, start);
    span.end_ns = time_of(scene, end);
    span.thread = scene->thread;
    span.name = writer_cstring(scene->writer, name);
    writer_add_span(scene->writer, &span);
}

void scene_span(struct scene *scene, enum span_kind kind, const char *name, int64_t start,
                int64_t end)
{
    span_add(scene, (struct span){.kind = kind}, name, start, end);
}

/* Turns ' into ", and returns the text. */
static char *quotes_fix(char *text)
{
    assert_non_null(text);
    for (char *at = text; at && (at = strchr(at, '\''));)
        *at = '"';
    return text;
}

void scene_operator(struct scene *scene, const char *name, const char *attributes,
                    uint64_t sequence, int64_t start, int64_t end)
{
    char *json = quotes_fix(strdup(attributes));

    span_add(scene,
             (struct span){.kind = SPAN_OPERATOR,
                           .correlation = sequence,
                           .attributes = writer_cstring(scene->writer, json)},
             name, start, end);
    free(json);
}

void scene_call(struct scene *scene, const char *name, int64_t start, int64_t end)
{
    scene->like.correlation = ++scene->correlation;
    span_add(
        scene,
        (struct span){.kind = SPAN_API, .correlation = scene->correlation, .stack = scene->stack},
        name, start, end);
}

void scene_activity(struct scene *scene, const char *name, int64_t start, int64_t end)
{
    struct activity activity = scene->like;

    activity.start_ns = time_of(scene, start);
    activity.end_ns = time_of(scene, end);
    activity.process = scene->process;
    activity.device = scene->device;
    activity.name = writer_cstring(scene->writer, name);
    writer_add_activity(scene->writer, &activity);
}

void scene_kernel(struct scene *scene, const char *name, int64_t launched, int64_t start,
                  int64_t end)
{
    scene_call(scene, "cudaLaunchKernel", launched - 5, launched);
    scene_activity(scene, name, start, end);
}

void scene_window(struct scene *scene, int64_t start, int64_t end, int64_t slowdown)
{
    struct error error = {0};

    writer_add_coverage(
        scene->writer,
        &(struct coverage){time_of(scene, start), time_of(scene, end), .device = scene->device});
    assert_ok(writer_commit_window(scene->writer,
                                   &(struct window_cost){MILLISECOND, slowdown * MICROSECOND},
                                   &error),
              &error);
}

static json_t *tool_call(struct scene *scene, const char *tool, char *text, struct error *error)
{
    json_t *arguments = json_loads(quotes_fix(text), 0, NULL), *result;

    if (!scene->name) {
        assert_ok(writer_finish(scene->writer, error), error);
        scene->name = strdup(writer_name(scene->writer));
    }
    assert_non_null(arguments);
    json_object_set_new(arguments, "profile", json_string(scene->name));
    result = tool_invoke(tool_find(tool), arguments,
                         &(struct tool_context){.store_folder = scene->folder}, error);
    json_decref(arguments);
    free(text);
    return result;
}

const json_t *scene_ask(struct scene *scene, const char *tool, const char *arguments, ...)
{
    struct error error = {0};
    va_list values;
    json_t *result;
    char *text = NULL;

    va_start(values, arguments);
    assert_true(vasprintf(&text, arguments, values) > 0);
    va_end(values);
    result = tool_call(scene, tool, text, &error);
    assert_ok(result ? 0 : -1, &error);
    json_array_append_new(scene->answers, result);
    return result;
}

const char *scene_refusal(struct scene *scene, const char *tool, const char *arguments)
{
    struct error error = {0};
    json_t *message;

    assert_null(tool_call(scene, tool, strdup(arguments), &error));
    message = json_string(error_message(&error));
    json_array_append_new(scene->answers, message);
    error_clear(&error);
    return json_string_value(message);
}

const json_t *value_at(const json_t *result, const char *path)
{
    while (result && *path) {
        size_t size = strcspn(path, ".");

        result = json_is_array(result) ? json_array_get(result, strtoul(path, NULL, 10))
                                       : json_object_getn(result, path, size);
        path += size + (path[size] == '.');
    }
    return result;
}

static const json_t *value_require(const json_t *result, const char *path, json_type type)
{
    const json_t *value = value_at(result, path);

    if (!value || json_typeof(value) != type) {
        json_dumpf(result, stderr, JSON_INDENT(1));
        fail_msg("the result has no %s of the right type", path);
    }
    return value;
}

int64_t int_at(const json_t *result, const char *path)
{
    return json_integer_value(value_require(result, path, JSON_INTEGER));
}

double number_at(const json_t *result, const char *path)
{
    return json_real_value(value_require(result, path, JSON_REAL));
}

const char *string_at(const json_t *result, const char *path)
{
    return json_string_value(value_require(result, path, JSON_STRING));
}

size_t count_at(const json_t *result, const char *path)
{
    return json_array_size(value_require(result, path, JSON_ARRAY));
}

const json_t *row_with(const json_t *result, const char *path, const char *key, const char *value)
{
    for (size_t i = 0; i < count_at(result, path); i++) {
        const json_t *row = json_array_get(value_at(result, path), i);

        if (strcmp(string_at(row, key), value) == 0)
            return row;
    }
    return NULL;
}
