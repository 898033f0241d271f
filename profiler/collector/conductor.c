#include "profiler/collector/conductor.h"

#include "util/hash.h"
#include "util/map.h"

/* A process that has not answered by then, beyond its own deadlines, is left out of the window. */
#define ANSWER_NS (3 * SECOND)
#define RETRY_NS (100 * MILLISECOND)

void conductor_notice(struct conductor *conductor, struct peer *peer,
                      const struct wire_message *message)
{
    struct wire_attached attached;
    struct wire_device device;

    if (message->type == WIRE_DEVICE) {
        wire_read(message, &device);
        if (device.ordinal < 0 || device.ordinal >= WIRE_DEVICE_LIMIT)
            return;
        peer->devices[device.ordinal] = hash_bytes(device.uuid, sizeof(device.uuid)) | 1;
        peer->has_work = true;
    } else if (message->type == WIRE_ATTACHED && peer->state == PEER_ATTACHING) {
        wire_read(message, &attached);
        peer->state = attached.outcome == WIRE_DONE          ? PEER_ATTACHED
                      : attached.outcome == WIRE_UNAVAILABLE ? PEER_UNAVAILABLE
                                                             : PEER_IDLE;
        if (peer->state == PEER_ATTACHED &&
            (conductor->phase != CONDUCTOR_ATTACHING || peer->window != conductor->window.window))
            peer_send(peer, WIRE_MESSAGE(WIRE_CLOSE, (&(struct wire_close){peer->window, 0, 0})));
    } else if (message->type == WIRE_DETACHED && peer->state == PEER_ATTACHED) {
        peer->state = PEER_IDLE;
    }
}

static bool peer_is_ready(const struct peer *peer)
{
    return peer->has_work && peer->state == PEER_IDLE;
}

static bool any_ready(const struct peers *peers)
{
    for (size_t i = 0; i < peers->all.count; i++)
        if (peer_is_ready(&peers->all.items[i]))
            return true;
    return false;
}

static bool any_in_state(const struct conductor *conductor, const struct peers *peers,
                         enum peer_state state)
{
    for (size_t i = 0; i < peers->all.count; i++)
        if (peers->all.items[i].state == state &&
            peers->all.items[i].window == conductor->window.window)
            return true;
    return false;
}

/* A GPU can be sampled for one process at a time, so processes that share one take turns. */
static uint64_t devices_claim(const struct peer *peer, struct map *claimed)
{
    uint64_t mask = 0;

    for (size_t ordinal = 0; ordinal < WIRE_DEVICE_LIMIT; ordinal++)
        if (peer->devices[ordinal] && !map_get(claimed, peer->devices[ordinal]) &&
            map_put(claimed, peer->devices[ordinal], 1))
            mask |= UINT64_C(1) << ordinal;
    return mask;
}

static void window_open(struct conductor *conductor, struct peers *peers, int64_t now_ns)
{
    const struct window_plan *plan = &conductor->plan;
    struct map claimed = {0};

    conductor->window = (struct wire_window){.window = conductor->window.window + 1};
    for (size_t i = 0; i < peers->all.count; i++) {
        struct peer *peer = &peers->all.items[(i + conductor->stall_turn) % peers->all.count];
        struct wire_open open = {conductor->window.window, 0, 0, plan->hold_limit_ns,
                                 plan->attach_limit_ns};

        if (!peer_is_ready(peer))
            continue;
        if (plan->stalls && (open.sampled_mask = devices_claim(peer, &claimed)))
            open.factor = conductor->factor;
        peer->state = PEER_ATTACHING;
        peer->window = open.window;
        peer_send(peer, WIRE_MESSAGE(WIRE_OPEN, &open));
    }
    map_free(&claimed);
    conductor->stall_turn += plan->stalls;
    conductor->phase = CONDUCTOR_ATTACHING;
    conductor->deadline_ns = now_ns + 2 * plan->hold_limit_ns + ANSWER_NS;
}

static void window_time(struct conductor *conductor, struct peers *peers, int64_t now_ns)
{
    struct wire_close close = {.window = conductor->window.window};

    conductor->window = schedule_observe(&conductor->schedule, &conductor->plan, now_ns);
    conductor->window.window = close.window;
    close.time_ns = conductor->window.end_ns;
    for (size_t i = 0; i < peers->all.count; i++)
        if (peers->all.items[i].state == PEER_ATTACHED &&
            peers->all.items[i].window == close.window)
            peer_send(&peers->all.items[i], WIRE_MESSAGE(WIRE_CLOSE, &close));
    conductor->phase = CONDUCTOR_OBSERVING;
    conductor->deadline_ns = close.time_ns + 2 * conductor->plan.hold_limit_ns + ANSWER_NS;
}

static void window_await(struct conductor *conductor, int64_t now_ns)
{
    conductor->plan = schedule_plan(&conductor->schedule, now_ns);
    conductor->phase = CONDUCTOR_WAITING;
    conductor->deadline_ns = conductor->plan.at_ns;
}

bool conductor_advance(struct conductor *conductor, struct peers *peers, int64_t now_ns)
{
    if (conductor->phase == CONDUCTOR_BEFORE_WORK) {
        conductor->deadline_ns = INT64_MAX;
        if (!any_ready(peers))
            return false;
        schedule_init(&conductor->schedule, &conductor->options, now_ns);
        window_await(conductor, now_ns);
    }
    if (conductor->phase == CONDUCTOR_WAITING && now_ns >= conductor->deadline_ns) {
        if (any_ready(peers))
            window_open(conductor, peers, now_ns);
        else
            conductor->deadline_ns = now_ns + RETRY_NS;
    }
    if (conductor->phase == CONDUCTOR_ATTACHING &&
        (now_ns >= conductor->deadline_ns || !any_in_state(conductor, peers, PEER_ATTACHING)))
        window_time(conductor, peers, now_ns);
    return conductor->phase == CONDUCTOR_OBSERVING &&
           (now_ns >= conductor->deadline_ns || !any_in_state(conductor, peers, PEER_ATTACHED));
}

void conductor_charge(struct conductor *conductor, const struct window_report *report,
                      int64_t now_ns)
{
    schedule_charge(&conductor->schedule, &conductor->plan, report, now_ns);
    window_await(conductor, now_ns);
}
