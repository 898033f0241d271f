/* Turns pids and tids into processes, threads, devices and streams. */
#include <ctype.h>
#include <strings.h>

#include "profiler/import/chrome/chrome.h"

uint32_t track_find(struct chrome *chrome, struct label pid, struct label tid)
{
    struct tracks *tracks = &chrome->tracks;
    const struct label key[2] = {pid, tid};
    uint32_t id, group;

    if (tracks->last && memcmp(key, tracks->last_key, sizeof(key)) == 0)
        return tracks->last;
    id = intern_add(&tracks->track_keys, key, sizeof(key));
    if (!id || id > tracks->all.count) {
        group = intern_add(&tracks->group_keys, &pid, sizeof(pid));
        if (!chrome_check(chrome,
                          id && group &&
                              (group <= tracks->groups.count ||
                               array_push(&tracks->groups, (struct track_group){.pid = pid})) &&
                              array_push(&tracks->all, (struct track){.tid = tid, .group = group})))
            return 0;
    }
    memcpy(tracks->last_key, key, sizeof(key));
    return tracks->last = id;
}

uint32_t track_thread(struct chrome *chrome, uint32_t track, bool is_overhead)
{
    struct track_group *group = track_group(chrome, track);
    uint32_t *thread = &track_get(chrome, track)->thread;

    /* Kineto puts its overhead under pid -1, which is no process: see tracks_finish(). */
    if (!group->process && !is_overhead)
        group->process = writer_add_process(chrome->writer, &(struct process){.rank = RANK_NONE});
    if (!*thread)
        *thread = writer_add_thread(chrome->writer, &(struct thread){0});
    return *thread;
}

uint32_t track_device(struct chrome *chrome, int32_t number)
{
    uint64_t *id = map_slot(&chrome->tracks.device_ids, (uint64_t)number);

    if (!chrome_check(chrome, id) || !id)
        return 0;
    if (!*id && chrome_check(chrome, array_push(&chrome->tracks.devices, number)))
        *id = writer_add_device(chrome->writer, &(struct device){.number = number});
    return (uint32_t)*id;
}

/* The number in a text such as "GPU 0" or "Stream #13(Compute)", after `word`; else -1. */
static int64_t number_after(const char *text, const char *word)
{
    if (strncasecmp(text, word, strlen(word)) != 0)
        return -1;
    text += strlen(word);
    text += strspn(text, " :#");
    return isdigit((unsigned char)*text) ? strtoll(text, NULL, 10) : -1;
}

int32_t track_gpu_number(const struct chrome *chrome, uint32_t track)
{
    const struct track_group *group = track_group(chrome, track);
    const string_id names[] = {group->labels, group->name, (string_id)group->pid.text};
    static const char *const words[] = {"/device:GPU", "GPU", "Device", "XPU"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *name = chrome_string(chrome, names[i]), *xla = strstr(name, words[0]);

        for (size_t j = 0; j < COUNT_OF(words); j++) {
            int64_t number = number_after(xla ? xla : name, words[j]);

            if (number >= 0 && number <= INT32_MAX)
                return (int32_t)number;
        }
    }
    return -1;
}

int64_t track_stream_number(const struct chrome *chrome, uint32_t id)
{
    const struct track *track = track_get(chrome, id);
    int64_t number = number_after(chrome_string(chrome, track->name), "stream");

    if (number < 0)
        number = number_after(chrome_string(chrome, (string_id)track->tid.text), "stream");
    return number < 0 ? NUMBER_NONE : number;
}

static void read_device_property(struct chrome *chrome, struct slice key, struct device *device)
{
    int32_t *narrow = NULL;
    int64_t *wide = NULL, value;

    if (slice_is(key, "name")) {
        device->name = chrome_read_string(chrome);
        return;
    }
    if (slice_is(key, "id"))
        narrow = &device->number;
    else if (slice_is(key, "computeMajor") || slice_is(key, "major"))
        narrow = &device->compute_major;
    else if (slice_is(key, "computeMinor") || slice_is(key, "minor"))
        narrow = &device->compute_minor;
    else if (slice_is(key, "numSms") || slice_is(key, "multiProcessorCount"))
        narrow = &device->multiprocessors;
    else if (slice_is(key, "maxThreadsPerMultiprocessor") ||
             slice_is(key, "maxThreadsPerMultiProcessor"))
        narrow = &device->threads_per_multiprocessor;
    else if (slice_is(key, "regsPerMultiprocessor"))
        narrow = &device->registers_per_multiprocessor;
    else if (slice_is(key, "totalGlobalMem"))
        wide = &device->memory_bytes;
    else if (slice_is(key, "sharedMemPerMultiprocessor") ||
             slice_is(key, "maxSharedMemoryPerMultiProcessor"))
        wide = &device->shared_bytes_per_multiprocessor;
    if (!scanner_integer(chrome->scanner, &value) || value < 0)
        return;
    if (wide)
        *wide = value;
    else if (narrow && value <= INT32_MAX)
        *narrow = (int32_t)value;
}

void tracks_read_devices(struct chrome *chrome)
{
    struct slice key;

    if (!scanner_enter_array(chrome->scanner))
        return;
    while (scanner_next_item(chrome->scanner)) {
        struct device device = {.number = (int32_t)chrome->tracks.listed.count};

        if (!scanner_enter_object(chrome->scanner))
            continue;
        while (scanner_next_key(chrome->scanner, &key))
            read_device_property(chrome, key, &device);
        chrome_check(chrome, array_push(&chrome->tracks.listed, device));
    }
}

/* ROCm numbers a GPU among all agents, CPUs too. If the GPUs are alike, any description will do. */
static struct device describe_device(const struct tracks *tracks, int32_t number)
{
    const struct device *listed = tracks->listed.items;
    bool alike = tracks->listed.count > 0;

    for (size_t i = 0; i < tracks->listed.count; i++) {
        if (listed[i].number == number)
            return listed[i];
        alike &= listed[i].name == listed[0].name &&
                 listed[i].multiprocessors == listed[0].multiprocessors;
    }
    return alike ? listed[0] : (struct device){0};
}

static const char *vendor_of(const struct chrome *chrome, const char *device_name)
{
    if (strstr(device_name, "AMD"))
        return "AMD";
    if (strstr(device_name, "NVIDIA") || strstr(device_name, "Tesla"))
        return "NVIDIA";
    return strstr(device_name, "Intel") ? "Intel" : chrome->vendor;
}

void tracks_finish(struct chrome *chrome)
{
    const struct tracks *tracks = &chrome->tracks;
    uint32_t main_process = 0;

    for (size_t i = 0; i < tracks->groups.count; i++) {
        const struct track_group *group = &tracks->groups.items[i];
        struct process process = {
            .host = chrome->host,
            .name = group->name ? group->name : (string_id)group->pid.text,
            .pid = group->pid.number,
            .rank = chrome->rank,
        };

        writer_set_process(chrome->writer, group->process, &process);
        if (!main_process && group->calls_api)
            main_process = group->process;
    }
    for (uint32_t id = 1; id <= tracks->all.count; id++) {
        const struct track *track = track_get(chrome, id);
        uint32_t process = track_group(chrome, id)->process;
        struct thread thread = {process ? process : main_process, track->tid.number,
                                track->name ? track->name : (string_id)track->tid.text};

        writer_set_thread(chrome->writer, track->thread, &thread);
    }
    for (size_t i = 0; i < tracks->devices.count; i++) {
        struct device device = describe_device(tracks, tracks->devices.items[i]);

        device.number = tracks->devices.items[i];
        device.rank = chrome->rank;
        device.host = chrome->host;
        device.vendor =
            writer_cstring(chrome->writer, vendor_of(chrome, chrome_string(chrome, device.name)));
        writer_set_device(chrome->writer, track_device(chrome, device.number), &device);
    }
}

void tracks_free(struct tracks *tracks)
{
    for (size_t i = 0; i < tracks->all.count; i++)
        array_free(&tracks->all.items[i].open);
    array_free(&tracks->all);
    array_free(&tracks->groups);
    array_free(&tracks->devices);
    array_free(&tracks->listed);
    intern_free(&tracks->group_keys);
    intern_free(&tracks->track_keys);
    map_free(&tracks->device_ids);
}
