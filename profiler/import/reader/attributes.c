#include "profiler/import/reader/attributes.h"

#include <string.h>

static const struct {
    const char *argument, *key;
} keys[] = {
    {"Input Dims", "input_dims"},           {"Input type", "input_types"},
    {"Concrete Inputs", "concrete_inputs"}, {"flops", "flops"},
    {"Collective name", "collective"},      {"In msg nelems", "elements_in"},
    {"Out msg nelems", "elements_out"},     {"dtype", "dtype"},
    {"Group size", "group_size"},           {"Process Group Name", "group_name"},
    {"Process Group Ranks", "group_ranks"}, {"Seq", "sequence"},
};

static const char *key_for(const char *argument, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strlen(keys[i].argument) == size && memcmp(keys[i].argument, argument, size) == 0)
            return keys[i].key;
    return NULL;
}

static void add(struct attributes *attributes, const char *key, json_t *value)
{
    if (!attributes->object)
        attributes->object = json_object();
    json_object_set_new(attributes->object, key, value);
}

void attributes_add_integer(struct attributes *attributes, const char *argument,
                            size_t argument_size, int64_t value)
{
    const char *key = key_for(argument, argument_size);

    if (key)
        add(attributes, key, json_integer(value));
}

void attributes_add_text(struct attributes *attributes, const char *argument, size_t argument_size,
                         const char *text, size_t size, bool is_json)
{
    const char *key = key_for(argument, argument_size);
    json_t *value = key && is_json ? json_loadb(text, size, JSON_DECODE_ANY, NULL) : NULL;

    if (key)
        add(attributes, key, value ? value : json_stringn(text, size));
}

string_id attributes_finish(struct attributes *attributes, struct writer *writer, const char *name)
{
    /* Only these operators' scalars change their FLOPs. */
    if (attributes->object && !strstr(name, "conv") && !strstr(name, "attention"))
        json_object_del(attributes->object, "concrete_inputs");

    char *text =
        json_object_size(attributes->object) ? json_dumps(attributes->object, JSON_COMPACT) : NULL;
    string_id id = writer_cstring(writer, text);

    free(text);
    json_decref(attributes->object);
    attributes->object = NULL;
    return id;
}

string_id attributes_of_shapes(struct writer *writer, const char *text)
{
    struct attributes attributes = {0};
    json_t *shapes = *text == '[' ? json_loads(text, JSON_DISABLE_EOF_CHECK, NULL) : NULL;

    if (json_array_size(shapes))
        add(&attributes, "input_dims", shapes);
    else
        json_decref(shapes);
    return attributes_finish(&attributes, writer, "");
}
