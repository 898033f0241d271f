#include "queries/places.h"

#include <ctype.h>

#include "store/summary/names.h"
#include "util/hash.h"

#define LABEL_BYTES 80
#define MAX_FRAMES 4096

static enum place_role python_role(const char *name)
{
    if (text_starts_with(name, "nn.Module: "))
        return PLACE_MODULE;
    if (name_matches(
            name, "^<built-in|^<frozen|torch/nn/modules/module.py|contextlib.py|threading.py|"
                  "runpy.py|torch/_ops.py|torch/autograd/|torch/profiler/|torch/_dynamo/eval_frame|"
                  "torch/_jit_internal|torch/overrides.py|): wrapper$|): inner$|): decorate_"))
        return PLACE_PLUMBING;
    return name_matches(name,
                        "^torch/|^torchvision/|^numpy/|^PIL/|^triton/|^multiprocessing/|^queue.py|"
                        "^selectors.py|^asyncio/|^logging/|^concurrent/|site-packages/"
                        "|dist-packages/|lib/python")
               ? PLACE_LIBRARY
               : PLACE_USER;
}

static enum place_role native_role(const char *name, const char *file)
{
    /* "void f<T>(...)": the return type of a template hides how its name starts. */
    size_t head = strcspn(name, "<( ");

    while (name[head] == ' ' && name[head + 1] != '(') {
        name += head + 1;
        head = strcspn(name, "<( ");
    }
    if (!*name ||
        name_matches(
            file,
            "^libcuda.|^libcudart|^libcupti|^libstallscope|^libc.so|^libc-|^libpthread|^libstdc++|"
            "^libpython|^python|^ld-linux|^libffi|^libgomp|^_ctypes|cuda_runtime.h|/include/c++/|/"
            "sysdeps/|/csu/|/nptl/") ||
        name_matches(
            name, "^0x|.so+|^??|^[unknown|^c10::|^std::|^pybind11::|^_Py|^Py|^_start$|^__libc_|^"
                  "start_thread|^clone|"
                  "^__device_stub_|^__wrapper__device_stub|^__cudaLaunch|^cudaLaunchKernel|^"
                  "libcudart_static|^__cudart|"
                  "^at::_ops::|wrapper_CUDA|wrapper_Composite|::redispatch|VariableType::|"
                  "ADInplaceOrView::|"
                  "THPVariable_|^torch::autograd::Engine|PythonEngine::|^torch::autograd::Node::|^"
                  "torch::jit::|"
                  "^at::native::gpu_kernel|^at::native::launch_|::{lambda|^execute_native_thread"))
        return PLACE_PLUMBING;
    return name_matches(file, "^libtorch|^libc10|^libcublas|^libcudnn|^libnccl|^libcufft|^"
                              "libcusparse|^libcusolver|^libcurand|^libtriton") ||
                   name_matches(name, "^at::|^torch::|^c10d::|^thrust::|^cub::") ||
                   (text_starts_with(name, "cuda") && isupper((unsigned char)name[4]))
               ? PLACE_LIBRARY
               : PLACE_USER;
}

/* Takes over `label`. */
static uint32_t label_add(struct places *places, json_t *label)
{
    uint32_t id =
        label ? intern_add(&places->labels, json_string_value(label), json_string_length(label))
              : 0;

    json_decref(label);
    query_allocated(places->query, id);
    return id;
}

static json_t *label_of(const char *name, bool fold)
{
    struct text folded = {0};
    json_t *label;

    if (!fold)
        return shortened(name, LABEL_BYTES);
    name_fold(&folded, name);
    label = folded.failed ? NULL : shortened(text_string(&folded), LABEL_BYTES);
    text_free(&folded);
    return label;
}

/* With emit_nvtx(), PyTorch's operators come as ranges: "aten::mm, op_id = 7". */
static struct place_frame range_frame(struct places *places, string_id id, bool fold)
{
    const char *name = query_string(places->query, id);
    size_t size = strcspn(name, ",");

    if (text_starts_with(name, "aten::") && size < LABEL_BYTES)
        return (struct place_frame){label_add(places, json_stringn(name, size)), PLACE_OPERATOR,
                                    .name = id};
    return (struct place_frame){label_add(places, label_of(name, fold)), PLACE_RANGE, .name = id};
}

static struct place_frame span_frame(struct places *places, const struct path_row *row)
{
    const char *name = query_string(places->query, row->name);
    struct place_frame frame = {
        .role = PLACE_CALL, .name = (string_id)row->name, .attributes = (string_id)row->attributes};
    bool fold = row->name != row->other_name;

    if (row->kind == SPAN_ANNOTATION)
        return range_frame(places, frame.name, fold);
    if (row->kind == SPAN_STEP || row->kind == SPAN_FRAME)
        frame.role = PLACE_STEP;
    else if (row->kind == SPAN_OPERATOR)
        frame.role = PLACE_OPERATOR;
    else if (row->kind == SPAN_PYTHON)
        frame.role = python_role(name);
    frame.has_line = row->kind == SPAN_PYTHON && strstr(name, "): ");
    /* Of a long path, the last folders say most. */
    while (frame.has_line && strlen(name) > LABEL_BYTES && strcspn(name, "/") < strcspn(name, "("))
        name += strcspn(name, "/") + 1;
    frame.label = label_add(places, label_of(name, fold));
    return frame;
}

static uint64_t folded_hash(const struct query *query, string_id name)
{
    struct text folded = {0};
    uint64_t hash;

    name_fold(&folded, query_string(query, name));
    hash = hash_bytes(text_string(&folded), folded.size);
    text_free(&folded);
    return hash;
}

/* Whether another range in a stack differs from this one only by a counter. */
static bool range_has_twins(struct places *places, string_id name)
{
    const struct dictionary *dictionary = places->query->dictionary;
    struct map *names = &places->range_names, seen = {0};

    for (size_t i = names->count ? dictionary->frames.count : 0; i < dictionary->frames.count;
         i++) {
        const struct frame *frame = &dictionary->frames.items[i];
        uint64_t hash;

        if (frame->kind != FRAME_RANGE || map_get(&seen, frame->name))
            continue;
        hash = folded_hash(places->query, frame->name);
        query_allocated(places->query,
                        map_put(&seen, frame->name, 1) &&
                            map_put(names, hash, map_get(names, hash) ? UINT64_MAX : frame->name));
    }
    map_free(&seen);
    return map_get(names, folded_hash(places->query, name)) == UINT64_MAX;
}

static struct place_frame stack_frame(struct places *places, const struct frame *source)
{
    const char *name = query_string(places->query, source->name);
    const char *file = query_string(places->query, source->file), *base = strrchr(file, '/');
    struct place_frame frame = {.name = source->name, .has_line = source->line != 0};
    const char *operator= text_starts_with(name, "at::_ops::") ? name + strlen("at::_ops::") : NULL;
    json_t *function, *where;

    if (source->kind == FRAME_RANGE)
        return range_frame(places, source->name, range_has_twins(places, source->name));
    if (operator&& text_starts_with(operator+ strcspn(operator, ":"), "::call")) {
        frame.role = PLACE_OPERATOR;
        frame.label =
            label_add(places, json_sprintf("aten::%.*s", (int)strcspn(operator, ":"), operator));
        return frame;
    }
    frame.role = source->kind == FRAME_PYTHON
                     ? python_role(text_starts_with(name, "nn.Module") ? name : file)
                 : source->kind == FRAME_OS_KERNEL ? PLACE_PLUMBING
                                                   : native_role(name, file);
    function = function_name(*name ? name : file, LABEL_BYTES);
    where = shortened(base ? base + 1 : file, 60);
    frame.label = label_add(places, source->line && function && where
                                        ? json_sprintf("%s (%s:%u)", json_string_value(function),
                                                       json_string_value(where), source->line)
                                        : json_incref(function));
    json_decref(function);
    json_decref(where);
    return frame;
}

static void frames_reverse(struct place *place, size_t from)
{
    for (size_t to = place->count; from + 1 < to; from++, to--) {
        struct place_frame frame = place->items[from];

        place->items[from] = place->items[to - 1];
        place->items[to - 1] = frame;
    }
}

/* Appends the frame that `cache` has under `key`. False if there is none yet. */
static bool frame_recall(struct places *places, const struct map *cache, uint64_t key,
                         struct place *out)
{
    uint64_t at = map_get(cache, key);

    if (at)
        query_allocated(places->query, array_push(out, places->known.items[at - 1]));
    return at;
}

static void frame_remember(struct places *places, struct map *cache, uint64_t key,
                           struct place_frame frame, struct place *out)
{
    query_allocated(places->query, array_push(&places->known, frame) &&
                                       map_put(cache, key, places->known.count) &&
                                       array_push(out, frame));
}

static void spans_load(struct places *places, int64_t path, struct place *out)
{
    const struct path_row *row;

    for (; path && out->count < MAX_FRAMES && !places->query->failed; path = row->parent) {
        row = summary_find(&places->query->summary, TABLE_PATHS, &path);
        if (!row)
            break;
        if (!frame_recall(places, &places->by_path, (uint64_t)path, out))
            frame_remember(places, &places->by_path, (uint64_t)path, span_frame(places, row), out);
    }
    frames_reverse(out, 0);
}

static void stack_load(struct places *places, uint32_t stack, struct place *out)
{
    const struct dictionary *dictionary = places->query->dictionary;

    for (;
         stack - 1 < dictionary->frames.count && out->count < MAX_FRAMES && !places->query->failed;
         stack = dictionary->frames.items[stack - 1].caller) {
        if (!frame_recall(places, &places->by_frame, stack, out))
            frame_remember(places, &places->by_frame, stack,
                           stack_frame(places, &dictionary->frames.items[stack - 1]), out);
    }
    /* nvcc's stub is called by a function named after the kernel; the launch is one further out. */
    for (size_t i = 1; i < out->count; i++) {
        if (text_starts_with(query_string(places->query, out->items[i - 1].name),
                             "__device_stub_") &&
            out->items[i].role == PLACE_USER && out->items[i].has_line)
            out->items[i].role = PLACE_LIBRARY;
    }
    frames_reverse(out, 0);
}

static void frames_append(struct places *places, struct place *out, const struct place *from,
                          unsigned roles)
{
    for (size_t i = 0; i < from->count; i++) {
        if (roles >> from->items[i].role & 1)
            query_allocated(places->query, array_push(out, from->items[i]));
    }
}

void place_load(struct places *places, int64_t path, int64_t stack, struct place *out)
{
    const unsigned ranges = 1U << PLACE_STEP | 1U << PLACE_RANGE, call = 1U << PLACE_CALL;
    struct place spans = {0}, frames = {0};
    unsigned skipped;

    out->count = 0;
    if (!stack) {
        spans_load(places, path, out);
        return;
    }
    spans_load(places, path, &spans);
    stack_load(places, (uint32_t)stack, &frames);
    /* A stack knows of ranges that opened before the window; spans know operators' shapes. */
    skipped = place_innermost(&spans, 1U << PLACE_OPERATOR) ? 1U << PLACE_OPERATOR : 0;
    frames_append(places, out, &frames, ranges);
    frames_append(places, out, &spans, ~(call | (out->count ? ranges : 0)));
    frames_append(places, out, &frames, ~(ranges | skipped));
    frames_append(places, out, &spans, call);
    array_free(&spans);
    array_free(&frames);
}

void places_free(struct places *places)
{
    intern_free(&places->labels);
    array_free(&places->known);
    map_free(&places->by_path);
    map_free(&places->by_frame);
    map_free(&places->range_names);
}

const char *place_label(const struct places *places, const struct place_frame *frame)
{
    return intern_bytes(&places->labels, frame->label);
}

void place_keep(struct place *place, unsigned roles)
{
    size_t kept = 0;

    for (size_t i = 0; i < place->count; i++) {
        if (roles >> place->items[i].role & 1)
            place->items[kept++] = place->items[i];
    }
    place->count = kept;
}

const struct place_frame *place_innermost(const struct place *place, unsigned roles)
{
    for (size_t i = place->count; i--;) {
        if (roles >> place->items[i].role & 1)
            return &place->items[i];
    }
    return NULL;
}

const struct place_frame *place_source(const struct place *place)
{
    for (size_t i = place->count; i--;) {
        if (place->items[i].role == PLACE_USER && place->items[i].has_line)
            return &place->items[i];
    }
    return place_innermost(place, 1U << PLACE_USER);
}

/* Drops frames of one role, outermost first and sparing the last `spared`, down to `limit`. */
static void role_thin(struct place *place, enum place_role role, size_t spared, size_t limit)
{
    size_t spare = 0, excess = place->count > limit ? place->count - limit : 0, kept = 0;

    for (size_t i = 0; i + 1 < place->count; i++)
        spare += place->items[i].role == role;
    spare = spare > spared ? spare - spared : 0;
    excess = excess < spare ? excess : spare;
    for (size_t i = 0; i < place->count; i++) {
        if (excess && place->items[i].role == role)
            excess--;
        else
            place->items[kept++] = place->items[i];
    }
    place->count = kept;
}

bool place_trim(struct place *place, size_t limit)
{
    /* What goes first, and how many of each role are worth keeping at that point. */
    static const struct {
        enum place_role role;
        size_t spared;
    } order[] = {{PLACE_LIBRARY, 1}, {PLACE_MODULE, 2},  {PLACE_OPERATOR, 2}, {PLACE_USER, 4},
                 {PLACE_RANGE, 2},   {PLACE_STEP, 0},    {PLACE_CALL, 0},     {PLACE_MODULE, 1},
                 {PLACE_USER, 2},    {PLACE_LIBRARY, 0}, {PLACE_OPERATOR, 1}, {PLACE_RANGE, 1},
                 {PLACE_USER, 1}};
    size_t before = place->count;

    role_thin(place, PLACE_PLUMBING, 0, 0);
    for (size_t i = 0; i < COUNT_OF(order); i++)
        role_thin(place, order[i].role, order[i].spared, limit);
    return place->count < before;
}

void place_set(struct places *places, json_t *object, const char *key, const struct place *place)
{
    json_t *labels = query_child(places->query, object, key, json_array());

    for (size_t i = 0; i < place->count; i++)
        query_append(places->query, labels, json_string(place_label(places, &place->items[i])));
}
