#include "profiler/collector/resolver.h"

#include <dlfcn.h>

#include "profiler/collector/cubin.h"
#include "profiler/collector/elf_file.h"
#include "profiler/collector/symbols.h"
#include "util/hash.h"
#include "util/intern.h"
#include "util/map.h"

#define WAITING_BYTES_LIMIT ((size_t)256 << 20)

/* cuptiGetCubinCrc's parameters. Samples name their cubin by a checksum that only it can compute.
 */
struct checksum_request {
    size_t size, cubin_size;
    const void *cubin;
    uint64_t checksum;
};

/* GPU code that is not looked at until a sample needs it. */
struct image {
    uint32_t path;
    uint64_t address;
    struct text bytes; /* if it has no path */
};

struct code {
    struct cubin *cubin;
    bool sent;
};

struct resolver {
    struct resolver_sink sink;
    struct intern texts;
    struct map names;           /* a source and its id -> texts */
    struct map library_indexes; /* texts -> 1 + index */
    ARRAY_OF(struct symbols *) libraries;
    struct intern descriptions;
    struct map described; /* a library and address -> descriptions */

    ARRAY_OF(struct image) waiting;
    size_t waiting_bytes;
    struct map images_seen;
    struct map code_indexes; /* a checksum -> 1 + index */
    ARRAY_OF(struct code) codes;
    int (*checksum)(struct checksum_request *request);
    uint32_t compute_major; /* 0 unless every device has the same */
    bool has_device;
};

struct resolver *resolver_create(const struct resolver_sink *sink)
{
    struct resolver *resolver = calloc(1, sizeof(*resolver));

    if (resolver)
        resolver->sink = *sink;
    return resolver;
}

static void waiting_clear(struct resolver *resolver)
{
    for (size_t i = 0; i < resolver->waiting.count; i++)
        text_free(&resolver->waiting.items[i].bytes);
    array_free(&resolver->waiting);
    resolver->waiting_bytes = 0;
}

void resolver_destroy(struct resolver *resolver)
{
    if (!resolver)
        return;
    for (size_t i = 0; i < resolver->libraries.count; i++)
        symbols_close(resolver->libraries.items[i]);
    for (size_t i = 0; i < resolver->codes.count; i++)
        cubin_close(resolver->codes.items[i].cubin);
    waiting_clear(resolver);
    array_free(&resolver->libraries);
    array_free(&resolver->codes);
    intern_free(&resolver->texts);
    intern_free(&resolver->descriptions);
    map_free(&resolver->names);
    map_free(&resolver->library_indexes);
    map_free(&resolver->described);
    map_free(&resolver->images_seen);
    map_free(&resolver->code_indexes);
    free(resolver);
}

static int pass_on(struct resolver *resolver, uint32_t source, const struct wire_message *message,
                   struct error *error)
{
    return resolver->sink.take(resolver->sink.context, source, message, error);
}

static uint32_t name_find(const struct resolver *resolver, uint32_t source, uint64_t id)
{
    return (uint32_t)map_get(&resolver->names, (uint64_t)source << 32 | (uint32_t)id);
}

static bool name_define(struct resolver *resolver, uint32_t source,
                        const struct wire_message *message)
{
    uint32_t text = intern_add(&resolver->texts, message->tail, message->tail_size);
    struct wire_id name;

    wire_read(message, &name);
    return text && map_put(&resolver->names, (uint64_t)source << 32 | name.id, text);
}

static struct symbols *library_find(struct resolver *resolver, uint32_t path)
{
    uint64_t *index = map_slot(&resolver->library_indexes, path);
    struct symbols *symbols;

    if (!index)
        return NULL;
    if (!*index) {
        symbols = symbols_open(intern_bytes(&resolver->texts, path));
        if (!symbols || !array_push(&resolver->libraries, symbols)) {
            symbols_close(symbols);
            return NULL;
        }
        *index = resolver->libraries.count;
    }
    return resolver->libraries.items[*index - 1];
}

/* 0 when out of memory. */
static uint32_t address_describe(struct resolver *resolver, uint32_t path, uint64_t address)
{
    uint64_t *known = map_slot(&resolver->described, hash_combine(hash_u64(path), address));
    struct symbols *symbols = library_find(resolver, path);
    struct text frames = {0};

    if (!known || !symbols)
        return 0;
    if (!*known) {
        symbols_describe(symbols, address, &frames);
        *known = frames.failed ? 0 : intern_add(&resolver->descriptions, frames.bytes, frames.size);
        text_free(&frames);
    }
    return (uint32_t)*known;
}

static void python_frame_append(const struct resolver *resolver, uint32_t source,
                                const struct wire_address *at, struct text *frames)
{
    text_printf(frames, "%s%c%s%c%u%c%c",
                intern_bytes(&resolver->texts, name_find(resolver, source, at->address >> 32)), 0,
                intern_bytes(&resolver->texts, name_find(resolver, source, at->module)), 0,
                (uint32_t)at->address, WIRE_PYTHON_MARK, 0);
}

static int stack_resolve(struct resolver *resolver, uint32_t source,
                         const struct wire_message *message, struct error *error)
{
    struct text frames = {0};
    uint32_t previous = 0;
    struct wire_id stack;
    int result;

    wire_read(message, &stack);
    for (size_t i = message->tail_size / sizeof(struct wire_address); i-- > 0;) {
        struct wire_address at;
        uint32_t described;
        const char *bytes;

        memcpy(&at, message->tail + i * sizeof(at), sizeof(at));
        if (at.kind == WIRE_FRAME_PYTHON) {
            python_frame_append(resolver, source, &at, &frames);
            previous = 0;
            continue;
        }
        described = address_describe(resolver, name_find(resolver, source, at.module), at.address);
        bytes = intern_bytes(&resolver->descriptions, described);
        frames.failed |= !described;
        /* A run of unnamed frames in one library says no more than one does. */
        if (described != previous || bytes[0] != '[')
            text_append(&frames, bytes, intern_size(&resolver->descriptions, described));
        previous = described;
    }
    result = frames.failed
                 ? error_no_memory(error)
                 : pass_on(resolver, source,
                           WIRE_WITH_TAIL(WIRE_FRAMES, &stack, text_string(&frames), frames.size),
                           error);
    text_free(&frames);
    return result;
}

/* Without the memory, its samples just have no lines. */
static void image_keep(struct resolver *resolver, uint32_t source,
                       const struct wire_message *message)
{
    struct wire_address place;
    struct image image;
    uint64_t key;

    wire_read(message, &place);
    image = (struct image){name_find(resolver, source, place.module), place.address, {0}};
    key = hash_combine(hash_bytes(message->tail, message->tail_size) + image.path, image.address);
    if (map_get(&resolver->images_seen, key) ||
        resolver->waiting_bytes + message->tail_size > WAITING_BYTES_LIMIT)
        return;
    text_append(&image.bytes, message->tail, message->tail_size);
    if (image.bytes.failed || !map_put(&resolver->images_seen, key, 1) ||
        !array_push(&resolver->waiting, image))
        text_free(&image.bytes);
    else
        resolver->waiting_bytes += message->tail_size;
}

static void cubin_keep(void *context, const char *image, size_t size)
{
    struct resolver *resolver = context;
    struct checksum_request request = {sizeof(request), size, image, 0};
    struct code code = {cubin_open(image, size), false};

    if (!code.cubin || resolver->checksum(&request) ||
        map_get(&resolver->code_indexes, request.checksum) || !array_push(&resolver->codes, code))
        cubin_close(code.cubin);
    else
        map_put(&resolver->code_indexes, request.checksum, resolver->codes.count);
}

static void images_unpack(struct resolver *resolver)
{
    for (size_t i = 0; i < resolver->waiting.count; i++) {
        const struct image *image = &resolver->waiting.items[i];
        Elf *elf = image->path ? elf_file_open(intern_bytes(&resolver->texts, image->path)) : NULL;
        size_t size = image->bytes.size;
        const char *bytes = elf ? elf_file_at(elf, image->address, &size) : image->bytes.bytes;

        if (bytes && size)
            cubins_visit(bytes, size, resolver->compute_major, cubin_keep, resolver);
        elf_end(elf);
    }
    waiting_clear(resolver);
}

static int samples_resolve(struct resolver *resolver, uint32_t source,
                           const struct wire_message *message, struct error *error)
{
    const char *file = "", *function;
    struct wire_samples samples;
    struct code *code;
    uint64_t index;
    size_t size;

    wire_read(message, &samples);
    samples.line = 0;
    if (resolver->checksum && !map_get(&resolver->code_indexes, samples.code))
        images_unpack(resolver);
    index = map_get(&resolver->code_indexes, samples.code);
    code = index ? &resolver->codes.items[index - 1] : NULL;
    if (code && !code->sent) {
        const void *image = cubin_image(code->cubin, &size);
        struct wire_code named = {samples.code};

        code->sent = true;
        if (pass_on(resolver, 0, WIRE_WITH_TAIL(WIRE_CODE, &named, image, size), error))
            return -1;
    }
    function = intern_bytes(&resolver->texts, name_find(resolver, source, samples.function));
    if (code)
        cubin_line(code->cubin, function, samples.offset, &file, &samples.line);
    return pass_on(resolver, source, WIRE_WITH_TEXT(WIRE_SAMPLES, &samples, file), error);
}

/* The job runs as the same user, so its CUPTI is as trusted here as it is there. It stays loaded.
 */
static void checksum_load(struct resolver *resolver, const struct wire_message *message)
{
    char *path = resolver->checksum ? NULL : strndup(message->tail, message->tail_size);
    void *library = path && path[0] ? dlopen(path, RTLD_LAZY | RTLD_NODELETE) : NULL;

    if (library)
        resolver->checksum = dlsym(library, "cuptiGetCubinCrc");
    free(path);
}

static void device_note(struct resolver *resolver, const struct wire_message *message)
{
    struct wire_device device;

    wire_read(message, &device);
    if (!resolver->has_device)
        resolver->compute_major = (uint32_t)device.compute_major;
    else if (resolver->compute_major != (uint32_t)device.compute_major)
        resolver->compute_major = 0;
    resolver->has_device = true;
}

int resolver_feed(struct resolver *resolver, uint32_t source, const struct wire_message *message,
                  struct error *error)
{
    struct wire_message passed = *message;

    switch (message->type) {
    case WIRE_NAME:
        if (!name_define(resolver, source, message))
            return error_no_memory(error);
        /* Paths reach the profile only within frames. */
        if (message->tail_size && message->tail[0] == '/')
            return 0;
        break;
    case WIRE_STACK:
        return stack_resolve(resolver, source, message, error);
    case WIRE_IMAGE:
        image_keep(resolver, source, message);
        return 0;
    case WIRE_SAMPLES:
        return samples_resolve(resolver, source, message, error);
    case WIRE_SAMPLING:
        checksum_load(resolver, message);
        passed.tail_size = 0;
        break;
    case WIRE_DEVICE:
        device_note(resolver, message);
        break;
    default:
        break;
    }
    return pass_on(resolver, source, &passed, error);
}
