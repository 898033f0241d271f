#include "queries/profiles.h"

#include "store/profile.h"
#include "util/clock.h"
#include "util/text.h"

#define LONGEST_LABEL 120
#define MOST_GPU_NAMES 3

struct listing {
    struct store *store;
    struct profile_list list;
};

static void entry_describe(struct query *query, json_t *row, const struct profile_entry *entry)
{
    static const char *const modes[] = {"imported", "continuous", "duty_cycled"};
    time_t seconds = entry->created_ns / SECOND;
    char created[sizeof("YYYY-MM-DDThh:mm:ssZ")] = "";
    struct tm parts;

    if (gmtime_r(&seconds, &parts))
        strftime(created, sizeof(created), "%FT%TZ", &parts);
    query_pack(query, row, "{ss ss ss}", "format", entry->format, "mode",
               entry->mode < COUNT_OF(modes) ? modes[entry->mode] : "unknown", "created", created);
    if (entry->recording)
        query_set(query, row, "recording", json_true());
}

/* The distinct models, as far as they are known. */
static void gpus_describe(struct query *query, json_t *row, const struct dictionary *dictionary)
{
    string_id seen[MOST_GPU_NAMES] = {0};
    struct text names = {0};
    size_t count = 0;

    for (size_t i = 0; i < dictionary->devices.count && count < MOST_GPU_NAMES; i++) {
        string_id name = dictionary->devices.items[i].name;
        bool known = !name;

        for (size_t j = 0; j < count; j++)
            known |= seen[j] == name;
        if (known)
            continue;
        text_printf(&names, "%s%s", count ? ", " : "", intern_bytes(&dictionary->strings, name));
        seen[count++] = name;
    }
    query_pack(query, row, "{sI}", "devices", (json_int_t)dictionary->devices.count);
    if (count)
        query_set(query, row, "gpu", short_name(text_string(&names), LONGEST_LABEL));
    text_free(&names);
}

static int contents_describe(struct query *query, json_t *row, struct profile *profile,
                             struct error *error)
{
    const struct profile_info *info = profile_info(profile);
    int64_t activities = 0, has_stalls = 0;

    for (size_t i = 0; i < info->windows.count; i++)
        activities += (int64_t)info->windows.items[i].activity_count;
    for (size_t i = 0; i < profile_segment_count(profile) && !has_stalls; i++)
        if (sql_query_int(profile_segment(profile, i), "SELECT EXISTS (SELECT 1 FROM stall_total)",
                          &has_stalls, error) < 0)
            return -1;
    query_pack(query, row, "{sI sI sb}", "trace_wall_ns", (json_int_t)info->trace_wall_ns,
               "activities", (json_int_t)activities, "has_stall_samples", (int)has_stalls);
    gpus_describe(query, row, profile_dictionary(profile));
    return 0;
}

static void row_make(struct query *query, json_t *row, size_t index, void *context)
{
    struct listing *listing = context;
    const struct profile_entry *entry = &listing->list.entries.items[index];
    struct error problem = {0};
    struct profile *profile = profile_open(listing->store, entry->name, &problem);

    query_pack(query, row, "{ss}", "name", entry->name);
    entry_describe(query, row, entry);
    /* One damaged profile must not hide the others. */
    if (!profile || contents_describe(query, row, profile, &problem) < 0)
        query_printf(query, row, "error", "%s", error_message(&problem));
    profile_close(profile);
    error_clear(&problem);
}

json_t *profiles_list(struct store *store, const struct scope *scope, struct error *error)
{
    struct listing listing = {.store = store};
    struct query query;

    query_begin_bare(&query, scope, error);
    if (query_ok(&query, store_list(store, &listing.list, error)))
        query_page(&query, "profiles", listing.list.entries.count, row_make, &listing);
    if (!listing.list.entries.count)
        query_printf(&query, query.result, "missing",
                     "The store is empty. Import a trace with import_trace, or record a job with "
                     "`stallscope record -- COMMAND`.");
    profile_list_free(&listing.list);
    return query_finish(&query);
}

json_t *profile_describe(struct profile *profile, struct error *error)
{
    struct query query;

    if (query_begin(&query, profile, &SCOPE_ALL, 0, error) == 0) {
        entry_describe(&query, query.result, &profile_info(profile)->entry);
        query_ok(&query, contents_describe(&query, query.result, profile, error));
    }
    return query_finish(&query);
}
