/* GPU counters and clock frequencies. */
#include <stdio.h>

#include "profiler/import/perfetto/perfetto.h"
#include "util/hash.h"
#include "util/number.h"
#include "util/text.h"

enum {
    DESCRIPTOR_SPECIFICATIONS = 1
};
enum {
    COUNTER_ID = 1,
    COUNTER_NAME = 2,
    NUMERATOR = 7,
    DENOMINATOR = 8,
    DIRECTION = 11
};
#define LOOKS_FORWARD 2

/* Indexed by GpuCounterDescriptor.MeasureUnit. */
static const char *const units[] = {
    "",         "bit", "kbit",      "Mbit",     "Gbit",        "Tbit", "Pbit", "B",      "kB",
    "MB",       "GB",  "TB",        "PB",       "Hz",          "kHz",  "MHz",  "GHz",    "THz",
    "PHz",      "ns",  "us",        "ms",       "s",           "min",  "h",    "vertex", "pixel",
    "triangle", "mW",  "W",         "kW",       "J",           "V",    "A",    "C",      "F",
    "K",        "%",   "primitive", "fragment", "instruction",
};

void perfetto_add_reading(struct perfetto *trace, struct stamp stamp, int64_t gpu, const char *name,
                          const char *unit, double value)
{
    struct reading reading = {
        .stamp = stamp,
        .gpu = gpu,
        .name = writer_cstring(trace->writer, name),
        .unit = writer_cstring(trace->writer, unit),
        .value = value,
        .order = trace->readings.count,
    };

    roster_check(&trace->roster, array_push(&trace->readings, reading));
}

/* `scope` tells descriptors apart: 0 for those in events, which hold for the whole trace. */
static uint64_t counter_key(uint64_t scope, uint64_t id)
{
    return hash_combine(hash_u64(~scope), id);
}

static void read_descriptor(struct perfetto *trace, uint64_t scope, struct proto descriptor)
{
    struct proto_field field;

    while (proto_next(&descriptor, &field))
        if (field.number == DESCRIPTOR_SPECIFICATIONS)
            roster_check(&trace->roster,
                         map_put(&trace->described,
                                 counter_key(scope, proto_find(field.bytes, COUNTER_ID).value),
                                 perfetto_keep(trace, field.bytes)));
}

static void spell_unit(struct proto specification, struct text *unit)
{
    struct proto_field field;
    uint64_t value;

    text_truncate(unit, 0);
    for (uint32_t part = NUMERATOR; part <= DENOMINATOR; part++)
        for (struct proto rest = specification; proto_next(&rest, &field);)
            while (field.number == part && proto_next_repeated(&field, &value) && unit->size < 64)
                if (value && value < COUNT_OF(units))
                    text_printf(unit, "%s%s",
                                part == DENOMINATOR ? "/"
                                : unit->size        ? "*"
                                                    : "",
                                units[value]);
}

/* What turns the counter into the core's clock in MHz, or 0 if it is something else. */
static double clock_factor(const char *name, const char *unit)
{
    if (!strcasestr(name, "freq") || !strcasestr(name, "gpu") || strcasestr(name, "mem") ||
        strcasestr(name, "max"))
        return 0;
    return !strcmp(unit, "Hz") || !strcmp(unit, "/s") ? 1e-6
           : !strcmp(unit, "kHz")                     ? 1e-3
           : !strcmp(unit, "MHz")                     ? 1
           : !strcmp(unit, "GHz")                     ? 1e3
                                                      : 0;
}

static void read_counter(struct perfetto *trace, struct stamp stamp, int64_t gpu, uint64_t scope,
                         struct proto counter, struct text *unit)
{
    enum {
        INTEGER = 2,
        DOUBLE = 3
    };
    uint32_t id = (uint32_t)proto_find(counter, COUNTER_ID).value;
    struct proto specification =
        perfetto_kept(trace, (uint32_t)map_get(&trace->described, counter_key(scope, id)));
    struct proto_field real = proto_find(counter, DOUBLE);
    double value =
        real.number ? proto_double(&real) : (double)(int64_t)proto_find(counter, INTEGER).value;
    const char *name = perfetto_string(trace, proto_find(specification, COUNTER_NAME).bytes);
    char numbered[sizeof("counter 4294967295")];
    size_t before = trace->readings.count;

    if (!*name) {
        snprintf(numbered, sizeof(numbered), "counter %u", id);
        name = numbered;
    }
    spell_unit(specification, unit);

    double factor = clock_factor(name, text_string(unit));

    if (factor)
        perfetto_add_reading(trace, stamp, gpu, "sm_clock", "MHz", value * factor);
    else
        perfetto_add_reading(trace, stamp, gpu, name, text_string(unit), value);
    if (trace->readings.count > before)
        trace->readings.items[before].looks_back =
            proto_find(specification, DIRECTION).value != LOOKS_FORWARD;
}

void perfetto_read_counters(struct perfetto *trace, const struct packet *packet, struct proto event)
{
    enum {
        DESCRIPTOR = 1,
        COUNTERS = 2,
        GPU = 3,
        DESCRIPTOR_ID = 4
    };
    enum {
        INTERNED_DESCRIPTOR = 2
    };
    struct proto_field interned_id = proto_find(event, DESCRIPTOR_ID), gpu = proto_find(event, GPU),
                       field;
    struct text unit = {0};
    uint64_t scope = 0;

    read_descriptor(trace, 0, proto_find(event, DESCRIPTOR).bytes);
    if (interned_id.number) {
        struct proto interned = perfetto_lookup(trace, packet->sequence,
                                                INTERNED_COUNTER_DESCRIPTORS, interned_id.value);

        /* A kept message stays where it is, so its address names it. */
        scope = (uintptr_t)interned.next;
        if (!map_get(&trace->described, hash_u64(scope))) {
            read_descriptor(trace, scope, proto_find(interned, INTERNED_DESCRIPTOR).bytes);
            roster_check(&trace->roster, map_put(&trace->described, hash_u64(scope), 1));
        }
        gpu = gpu.number ? gpu : proto_find(interned, GPU);
    }
    while (proto_next(&event, &field))
        if (field.number == COUNTERS)
            read_counter(trace, packet->stamp, (int32_t)gpu.value, scope, field.bytes, &unit);
    text_free(&unit);
}

static int compare_series(const struct reading *a, const struct reading *b)
{
    if (a->gpu != b->gpu)
        return COMPARE(a->gpu, b->gpu);
    return a->name != b->name ? COMPARE(a->name, b->name) : COMPARE(a->looks_back, b->looks_back);
}

static int compare_readings(const void *left, const void *right)
{
    const struct reading *a = left, *b = right;
    int order = compare_series(a, b);

    return order                        ? order
           : a->stamp.ns != b->stamp.ns ? COMPARE(a->stamp.ns, b->stamp.ns)
                                        : COMPARE(a->order, b->order);
}

/* The profile's readings hold from their time on, so one that looks back moves to its
 * predecessor's. */
void perfetto_write_readings(struct perfetto *trace)
{
    struct reading *readings = trace->readings.items;
    size_t count = 0;
    uint64_t first_readings = 0;

    for (size_t i = 0; i < trace->readings.count; i++)
        if (perfetto_time(trace, readings[i].stamp, &readings[i].stamp.ns))
            readings[count++] = readings[i];
    trace->readings.count = count;
    array_sort(&trace->readings, compare_readings);
    for (size_t i = 0; i < count; i++) {
        const struct reading *reading = &readings[i];
        bool has_previous = i && compare_series(reading - 1, reading) == 0;
        bool has_next = i + 1 < count && compare_series(reading, reading + 1) == 0;
        struct counter_sample sample = {
            .time_ns = (reading->looks_back && has_previous ? reading - 1 : reading)->stamp.ns,
            .device = roster_device(&trace->roster, reading->gpu),
            .name = reading->name,
            .unit = reading->unit,
            .value = reading->value,
        };

        roster_extend(&trace->roster, reading->stamp.ns);
        if (reading->looks_back && !has_previous && has_next)
            first_readings++;
        else
            roster_add_counter(&trace->roster, &sample);
    }
    roster_report_skipped(
        &trace->roster, first_readings,
        "each GPU counter's first reading, which covers a time of unknown length");
}
