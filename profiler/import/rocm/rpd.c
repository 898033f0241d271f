/* RPD, the SQLite file of ROCm Profile Data's tracer. */
#include "profiler/import/format.h"
#include "profiler/import/reader/attributes.h"
#include "profiler/import/reader/tables.h"
#include "profiler/import/rocm/rocm.h"

/* What is known of an API call that launched something. */
struct launch {
    int64_t pid;
    uint64_t bytes;
    struct launch_shape shape;
    bool counts_work_items, replays_graph;
};

struct rpd {
    struct tables *tables;
    struct writer *writer;
    struct roster roster;
    struct map call_by_operation, launch_by_call, sequence_by_call, shapes_by_call;
    struct map arguments; /* from schema 3 on: an id to its place in `texts` */
    struct intern texts;
    ARRAY_OF(struct launch) launches;
    int64_t first_pid;
};

static struct launch *find_launch(struct rpd *rpd, int64_t call)
{
    uint64_t place = map_get(&rpd->launch_by_call, (uint64_t)call);

    return place && rpd->launches.items ? &rpd->launches.items[place - 1] : NULL;
}

static void read_launches(struct rpd *rpd)
{
    struct tables *tables = rpd->tables;
    struct launch *launch;

    for (tables_scan(tables, "rocpd_api_ops", "api_id op_id"); tables_next(tables);) {
        int64_t call = tables_integer(tables, 0);

        roster_check(
            &rpd->roster,
            map_put(&rpd->call_by_operation, (uint64_t)tables_integer(tables, 1), (uint64_t)call) &&
                (find_launch(rpd, call) ||
                 (array_push(&rpd->launches, (struct launch){0}) &&
                  map_put(&rpd->launch_by_call, (uint64_t)call, rpd->launches.count))));
    }
    tables_scan(
        tables, "rocpd_kernelapi",
        "api_ptr_id gridX? gridY? gridZ? workgroupX? workgroupY? workgroupZ? groupSegmentSize?");
    while (tables_next(tables)) {
        if (!(launch = find_launch(rpd, tables_integer(tables, 0))))
            continue;
        for (int axis = 0; axis < 3; axis++) {
            launch->shape.grid[axis] = (uint32_t)tables_integer(tables, 1 + axis);
            launch->shape.block[axis] = (uint32_t)tables_integer(tables, 4 + axis);
        }
        launch->shape.shared_bytes = (uint32_t)tables_integer(tables, 7);
    }
    for (tables_scan(tables, "rocpd_copyapi", "api_ptr_id size?"); tables_next(tables);)
        if ((launch = find_launch(rpd, tables_integer(tables, 0))))
            launch->bytes = (uint64_t)tables_integer(tables, 1);
}

static void read_range_details(struct rpd *rpd)
{
    struct tables *tables = rpd->tables;

    for (tables_scan(tables, "rocpd_ustring", "id string"); tables_next(tables);) {
        const char *text = tables_text(tables, 1);
        uint32_t place = intern_add(&rpd->texts, text, strlen(text));

        roster_check(&rpd->roster,
                     place && map_put(&rpd->arguments, (uint64_t)tables_integer(tables, 0), place));
    }
    /* RPD's post-processing moves these out of the ranges' names. */
    for (tables_scan(tables, "ext_autogradapi", "api_ptr_id seq? sizes?"); tables_next(tables);) {
        uint64_t call = (uint64_t)tables_integer(tables, 0);
        uint64_t sequence = *tables_text(tables, 1) ? (uint64_t)tables_integer(tables, 1) + 1 : 0;
        string_id shapes = attributes_of_shapes(rpd->writer, tables_text(tables, 2));

        roster_check(&rpd->roster, (!sequence || map_put(&rpd->sequence_by_call, call, sequence)) &&
                                       (!shapes || map_put(&rpd->shapes_by_call, call, shapes)));
    }
}

static bool names_a_call(const char *name)
{
    return text_starts_with(name, "hip") || text_starts_with(name, "hsa_") ||
           text_starts_with(name, "cuda") ||
           (text_starts_with(name, "cu") && name[2] >= 'A' && name[2] <= 'Z');
}

static bool names_the_tracer(const char *name)
{
    return strstr(name, "Table::") || text_ends_with(name, "_activity_callback") ||
           strcmp(name, "rpdflush") == 0;
}

static void read_calls(struct rpd *rpd)
{
    enum {
        ID,
        PID,
        TID,
        START,
        END,
        NAME,
        ARGUMENTS
    };
    struct tables *tables = rpd->tables;
    bool separate_arguments = tables_have(tables, "rocpd_ustring");

    tables_scan(tables, "rocpd_api", "id pid tid start end apiName_id args_id?");
    while (tables_next(tables)) {
        int64_t id = tables_integer(tables, ID), pid = tables_integer(tables, PID);
        const char *name = tables_string(tables, NAME);
        struct launch *launch = find_launch(rpd, id);
        struct span span = {
            .start_ns = tables_integer(tables, START),
            .end_ns = tables_integer(tables, END),
            .thread = roster_thread(&rpd->roster, pid, tables_integer(tables, TID)),
        };

        rpd->first_pid = rpd->first_pid ? rpd->first_pid : pid;
        if (launch) {
            launch->pid = pid;
            launch->counts_work_items =
                strstr(name, "ExtModuleLaunch") || strstr(name, "HccModuleLaunch");
            launch->replays_graph = strstr(name, "GraphLaunch") != NULL;
        }
        if (launch || names_a_call(name) || names_the_tracer(name)) {
            span.kind = names_the_tracer(name) ? SPAN_OVERHEAD : SPAN_API;
            span.correlation = span.kind == SPAN_API ? (uint64_t)id : 0;
            span.name = tables_string_id(tables, NAME, rpd->writer);
            roster_add_span(&rpd->roster, &span);
            continue;
        }
        if (strcmp(name, "UserMarker") == 0)
            name =
                separate_arguments
                    ? intern_bytes(&rpd->texts,
                                   (uint32_t)map_get(&rpd->arguments,
                                                     (uint64_t)tables_integer(tables, ARGUMENTS)))
                    : tables_string(tables, ARGUMENTS);
        span.correlation = map_get(&rpd->sequence_by_call, (uint64_t)id);
        span.attributes = (string_id)map_get(&rpd->shapes_by_call, (uint64_t)id);
        roster_add_range(&rpd->roster, span, name);
    }
}

static void read_operations(struct rpd *rpd)
{
    enum {
        ID,
        GPU,
        QUEUE,
        START,
        END,
        DESCRIPTION,
        TYPE
    };
    struct tables *tables = rpd->tables;
    uint64_t waits = 0;

    tables_scan(tables, "rocpd_op", "id gpuId queueId start end description_id opType_id");
    while (tables_next(tables)) {
        const char *type = tables_string(tables, TYPE), *name = tables_string(tables, DESCRIPTION);

        if (strstr(type, "Barrier") || strstr(type, "Marker") || strstr(type, "Wait")) {
            waits++;
            continue;
        }

        uint64_t call = map_get(&rpd->call_by_operation, (uint64_t)tables_integer(tables, ID));
        const struct launch *found = find_launch(rpd, (int64_t)call);
        struct launch launch = found ? *found : (struct launch){0};
        struct activity work = {
            .start_ns = tables_integer(tables, START),
            .end_ns = tables_integer(tables, END),
            .correlation = call,
            .bytes = launch.bytes,
            .stream = tables_integer(tables, QUEUE),
            .process = roster_process(&rpd->roster, launch.pid ? launch.pid : rpd->first_pid),
            .device = roster_device(&rpd->roster, tables_integer(tables, GPU)),
            .in_graph = launch.replays_graph,
        };

        if (strcasestr(type, "copy") || strcasestr(type, "memcpy")) {
            work.direction = copy_direction_in(type);
            roster_add_copy(&rpd->roster, work);
            continue;
        }
        name = *name ? name : type;
        work.kind =
            strstr(type, "Fill") || strcasestr(type, "memset") ? ACTIVITY_MEMSET : ACTIVITY_KERNEL;
        work.name = roster_kernel_name(&rpd->roster, name, strlen(name));
        if (launch.shape.grid[0])
            work.shape = launch.counts_work_items ? rocm_shape(rpd->writer, launch.shape)
                                                  : writer_shape(rpd->writer, &launch.shape);
        roster_add_activity(&rpd->roster, &work);
    }
    roster_report_skipped(&rpd->roster, waits,
                          "barriers and markers on GPU queues, which are not work");
}

/* The monitor numbers GPUs as rocm-smi does and the tracer as HSA does, with nothing to match them.
 */
static void read_monitor(struct rpd *rpd)
{
    struct tables *tables = rpd->tables;
    struct text name = {0};

    tables_scan(tables, "rocpd_monitor", "deviceType deviceId monitorType start value");
    while (tables_next(tables)) {
        text_truncate(&name, 0);
        text_printf(&name, "smi %s", tables_text(tables, 0));
        text_printf(&name, " %s", tables_text(tables, 1));
        text_printf(&name, " %s", tables_text(tables, 2));

        struct counter_sample sample = {
            .time_ns = tables_integer(tables, 3),
            .name = writer_cstring(rpd->writer, text_string(&name)),
            .unit =
                writer_cstring(rpd->writer, text_ends_with(text_string(&name), "clk") ? "MHz" : ""),
            .value = tables_double(tables, 4),
        };

        roster_add_counter(&rpd->roster, &sample);
    }
    text_free(&name);
}

static int read_rpd(struct input *input, struct writer *writer, struct error *error)
{
    struct rpd rpd = {
        .tables = tables_open(input, error), .writer = writer, .roster = {.writer = writer}};

    if (!rpd.tables)
        return -1;
    if (!tables_have(rpd.tables, "rocpd_op") || !tables_have(rpd.tables, "rocpd_string"))
        tables_fail(rpd.tables, "an RPD file needs the tables rocpd_op and rocpd_string");
    tables_load_strings(rpd.tables, "rocpd_string", "id string");
    read_launches(&rpd);
    read_range_details(&rpd);
    read_calls(&rpd);
    read_operations(&rpd);
    read_monitor(&rpd);
    roster_report_limits(
        &rpd.roster,
        "RPD records no stall samples or device properties, and does not say "
        "whether host memory is pinned. Its clock readings cannot be tied to a device.");
    map_free(&rpd.call_by_operation);
    map_free(&rpd.launch_by_call);
    map_free(&rpd.sequence_by_call);
    map_free(&rpd.shapes_by_call);
    map_free(&rpd.arguments);
    intern_free(&rpd.texts);
    array_free(&rpd.launches);
    return roster_finish(&rpd.roster, tables_finish(rpd.tables, writer, error), error);
}

static bool detect(const char *head, size_t size)
{
    return tables_detect(head, size) && memmem(head, size, "rocpd_", 6);
}

const struct import_format rpd_format = {
    .name = "rpd",
    .description = "ROCm RPD",
    .detect = detect,
    .read = read_rpd,
};
