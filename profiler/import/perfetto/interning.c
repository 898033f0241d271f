/* Perfetto's interned data: ids that mean something within one sequence, until it is cleared. */
#include "profiler/import/perfetto/perfetto.h"

#include "util/hash.h"

enum {
    ENTRY_ID = 1,
    ENTRY_NAME = 2
};

uint32_t perfetto_keep(struct perfetto *trace, struct proto bytes)
{
    uint32_t place =
        proto_size(bytes) ? intern_add(&trace->texts, bytes.next, proto_size(bytes)) : 0;

    roster_check(&trace->roster, place || !proto_size(bytes));
    return place;
}

struct proto perfetto_kept(const struct perfetto *trace, uint32_t place)
{
    return proto_of(intern_bytes(&trace->texts, place), intern_size(&trace->texts, place), NULL);
}

static uint64_t entry_key(const struct sequence *sequence, uint32_t table, uint64_t id)
{
    return hash_combine(
        hash_combine(hash_u64((uint64_t)sequence->id << 32 | sequence->generation), table), id);
}

void perfetto_intern(struct perfetto *trace, const struct sequence *sequence, struct proto data)
{
    struct proto_field entry;

    while (proto_next(&data, &entry)) {
        switch (entry.number) {
        case INTERNED_CATEGORIES:
        case INTERNED_EVENT_NAMES:
        case INTERNED_ANNOTATION_NAMES:
        case INTERNED_GRAPHICS_CONTEXTS:
        case INTERNED_GPU_SPECIFICATIONS:
        case INTERNED_ANNOTATION_STRINGS:
        case INTERNED_COUNTER_DESCRIPTORS:
        case INTERNED_COMPUTE_KERNELS:
        case INTERNED_COMPUTE_ARGUMENT_NAMES:
            roster_check(&trace->roster, map_put(&trace->interned,
                                                 entry_key(sequence, entry.number,
                                                           proto_find(entry.bytes, ENTRY_ID).value),
                                                 perfetto_keep(trace, entry.bytes)));
            break;
        default:
            break;
        }
    }
}

struct proto perfetto_lookup(const struct perfetto *trace, const struct sequence *sequence,
                             enum interned_table table, uint64_t id)
{
    return perfetto_kept(trace,
                         (uint32_t)map_get(&trace->interned, entry_key(sequence, table, id)));
}

struct proto perfetto_lookup_name(const struct perfetto *trace, const struct sequence *sequence,
                                  enum interned_table table, uint64_t id)
{
    return proto_find(perfetto_lookup(trace, sequence, table, id), ENTRY_NAME).bytes;
}

int64_t perfetto_stream(struct perfetto *trace, uint64_t key)
{
    if (!map_get(&trace->streams, key))
        roster_check(&trace->roster, map_put(&trace->streams, key, ++trace->stream_count));
    return (int64_t)map_get(&trace->streams, key);
}
