#include "profiler/cuda/shim/sampler.h"

#include <pthread.h>

#include "profiler/cuda/shim/outbox.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/clock.h"
#include "util/number.h"

#define REASON_PREFIX "smsp__pcsamp_warps_issue_stalled_"
#define NOT_ISSUED_SUFFIX "_not_issued"
#define REASON_LIMIT 512
#define READ_PCS 1024
/* CUPTI puts what is left at the end into the buffer that it was configured with. */
#define CONFIGURED_PCS 16384
#define DECODE_PERIOD_MS 20

/* What one of CUPTI's counters is. Its totals have no name. */
struct counter {
    uint32_t name;
    uint32_t plain; /* the index of the reason that it is, or is the not-issued part of */
    bool not_issued;
};

struct sampling {
    CUcontext context;
    uint32_t ordinal;
    bool started, overflowed;
    struct counter counters[REASON_LIMIT];
    CUpti_PCSamplingData configured, read;
    struct arena arena;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sampling *samplings[WIRE_DEVICE_LIMIT];
static bool refused;

/* Bounded, because a job's thread may hold a driver lock that the lock's owner is waiting for. */
static bool lock_take(void)
{
    struct timespec deadline = clock_timespec(clock_read(CLOCK_REALTIME) + 2 * SECOND);

    return pthread_mutex_timedlock(&lock, &deadline) == 0;
}

static void failure_report(CUptiResult result)
{
    refused = result != CUPTI_ERROR_HARDWARE_BUSY && result != CUPTI_ERROR_OUT_OF_MEMORY;
    if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES)
        outbox_notice(
            "stalls_not_permitted", 1,
            "No stall samples: the driver allows them only with CAP_SYS_ADMIN. Record as "
            "root, or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0.");
    else
        outbox_notice(refused ? "stalls_unavailable" : "stalls_skipped", 1,
                      "Stall sampling did not start (%s). Another profiler or process may hold the "
                      "GPU's counters; `stallscope doctor` tests them.",
                      cupti_describe(result));
}

static bool buffer_allocate(struct sampling *self, CUpti_PCSamplingData *buffer, size_t pcs,
                            size_t counters)
{
    CUpti_PCSamplingPCData *rows = arena_alloc(&self->arena, pcs * sizeof(*rows));
    CUpti_PCSamplingStallReason *counts =
        arena_alloc(&self->arena, pcs * counters * sizeof(*counts));

    if (!rows || !counts)
        return false;
    for (size_t i = 0; i < pcs; i++)
        rows[i] =
            (CUpti_PCSamplingPCData){.size = sizeof(*rows), .stallReason = counts + i * counters};
    *buffer =
        (CUpti_PCSamplingData){.size = sizeof(*buffer), .collectNumPcs = pcs, .pPcData = rows};
    return true;
}

static void counters_name(struct sampling *self, const CUpti_PCSamplingGetStallReasonsParams *list)
{
    for (size_t i = 0; i < list->numStallReasons; i++) {
        uint32_t index = list->stallReasonIndex[i];
        char *name = list->stallReasons[i];
        bool not_issued = text_ends_with(name, NOT_ISSUED_SUFFIX);

        if (index >= REASON_LIMIT || !text_starts_with(name, REASON_PREFIX))
            continue;
        if (not_issued)
            name[strlen(name) - strlen(NOT_ISSUED_SUFFIX)] = '\0';
        self->counters[index] =
            (struct counter){outbox_name(name + strlen(REASON_PREFIX)), index, not_issued};
    }
    for (size_t part = 0; part < REASON_LIMIT; part++)
        for (uint32_t whole = 0; self->counters[part].not_issued && whole < REASON_LIMIT; whole++)
            if (!self->counters[whole].not_issued &&
                self->counters[whole].name == self->counters[part].name)
                self->counters[part].plain = whole;
}

static CUptiResult counters_list(struct sampling *self, CUpti_PCSamplingGetStallReasonsParams *list)
{
    size_t count = 0;
    CUpti_PCSamplingGetNumStallReasonsParams counting = {
        CUpti_PCSamplingGetNumStallReasonsParamsSize, NULL, self->context, &count};
    CUptiResult result = cupti.cuptiPCSamplingGetNumStallReasons(&counting);

    if (result)
        return result;
    *list = (CUpti_PCSamplingGetStallReasonsParams){
        .size = CUpti_PCSamplingGetStallReasonsParamsSize,
        .ctx = self->context,
        .numStallReasons = count,
        .stallReasonIndex = arena_alloc(&self->arena, count * sizeof(uint32_t)),
        .stallReasons = arena_alloc(&self->arena, count * sizeof(char *)),
    };
    if (!list->stallReasonIndex || !list->stallReasons)
        return CUPTI_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++)
        if (!(list->stallReasons[i] =
                  arena_alloc(&self->arena, CUPTI_STALL_REASON_STRING_SIZE + 1)))
            return CUPTI_ERROR_OUT_OF_MEMORY;
    return cupti.cuptiPCSamplingGetStallReasons(list);
}

/* Device memory for the samples between two decodings: 16 MB at factor 16, more when denser. */
static size_t hardware_bytes(uint32_t factor)
{
    return (size_t)16 << 20 << clamp_i64(16 - (int64_t)factor, 0, 5);
}

#define ATTRIBUTE(type, ...)                                                                       \
    {                                                                                              \
        .attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##type, .attributeData = {      \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

static CUptiResult sampling_configure(struct sampling *self, uint32_t factor,
                                      const CUpti_PCSamplingGetStallReasonsParams *list)
{
    CUpti_PCSamplingConfigurationInfo settings[] = {
        ATTRIBUTE(SAMPLING_PERIOD, .samplingPeriodData = {factor}),
        ATTRIBUTE(STALL_REASON, .stallReasonData = {list->numStallReasons, list->stallReasonIndex}),
        ATTRIBUTE(HARDWARE_BUFFER_SIZE, .hardwareBufferSizeData = {hardware_bytes(factor)}),
        ATTRIBUTE(COLLECTION_MODE,
                  .collectionModeData = {CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS}),
        ATTRIBUTE(ENABLE_START_STOP_CONTROL, .enableStartStopControlData = {self->started}),
        ATTRIBUTE(SAMPLING_DATA_BUFFER, .samplingDataBufferData = {&self->configured}),
        ATTRIBUTE(WORKER_THREAD_PERIODIC_SLEEP_SPAN,
                  .workerThreadPeriodicSleepSpanData = {DECODE_PERIOD_MS}),
    };
    CUpti_PCSamplingConfigurationInfoParams request = {CUpti_PCSamplingConfigurationInfoParamsSize,
                                                       NULL, self->context, COUNT_OF(settings),
                                                       settings};
    CUptiResult result = cupti.cuptiPCSamplingSetConfigurationAttribute(&request);

    for (size_t i = 0; !result && i < COUNT_OF(settings); i++)
        result = settings[i].attributeStatus;
    return result;
}

static void sampling_announce(const struct sampling *self)
{
    CUpti_PCSamplingConfigurationInfo period =
        ATTRIBUTE(SAMPLING_PERIOD, .samplingPeriodData = {0});
    CUpti_PCSamplingConfigurationInfoParams request = {CUpti_PCSamplingConfigurationInfoParamsSize,
                                                       NULL, self->context, 1, &period};
    struct wire_sampling sampling = {self->ordinal, 0};

    if (!cupti.cuptiPCSamplingGetConfigurationAttribute(&request))
        sampling.factor = period.attributeData.samplingPeriodData.samplingPeriod;
    outbox_put_control(WIRE_WITH_TEXT(WIRE_SAMPLING, &sampling, cupti.path));
}

static CUptiResult sampling_begin(struct sampling *self, uint32_t factor)
{
    CUpti_PCSamplingStartParams start = {CUpti_PCSamplingStartParamsSize, NULL, self->context};
    CUpti_PCSamplingGetStallReasonsParams list;
    CUptiResult result = counters_list(self, &list);

    if (result)
        return result;
    if (!buffer_allocate(self, &self->configured, CONFIGURED_PCS, list.numStallReasons) ||
        !buffer_allocate(self, &self->read, READ_PCS, list.numStallReasons))
        return CUPTI_ERROR_OUT_OF_MEMORY;
    counters_name(self, &list);
    result = sampling_configure(self, factor, &list);
    if (!result && self->started)
        result = cupti.cuptiPCSamplingStart(&start);
    return result;
}

static void sampling_disable(const struct sampling *self)
{
    CUpti_PCSamplingDisableParams disable = {CUpti_PCSamplingDisableParamsSize, NULL,
                                             self->context};

    cupti.cuptiPCSamplingDisable(&disable);
}

static void sampling_free(struct sampling *self)
{
    arena_free(&self->arena);
    free(self);
}

void sampler_add(CUcontext context, uint32_t ordinal, uint32_t factor, bool started)
{
    CUpti_PCSamplingEnableParams enable = {CUpti_PCSamplingEnableParamsSize, NULL, context};
    struct sampling *self;
    CUptiResult result;

    if (ordinal >= WIRE_DEVICE_LIMIT || !lock_take())
        return;
    if (refused || samplings[ordinal] || !(self = calloc(1, sizeof(*self))))
        goto out;
    self->context = context;
    self->ordinal = ordinal;
    self->started = started;
    result = cupti.cuptiPCSamplingEnable(&enable);
    if (!result && (result = sampling_begin(self, factor)))
        sampling_disable(self);
    if (result) {
        failure_report(result);
        sampling_free(self);
        goto out;
    }
    sampling_announce(self);
    samplings[ordinal] = self;
out:
    pthread_mutex_unlock(&lock);
}

static void instruction_send(const struct sampling *self, const CUpti_PCSamplingPCData *pc)
{
    struct wire_samples row = {.code = pc->cubinCrc,
                               .offset = pc->pcOffset,
                               .function = pc->functionName ? outbox_name(pc->functionName) : 0,
                               .ordinal = self->ordinal};

    for (size_t i = 0; i < pc->stallReasonCount; i++) {
        uint32_t index = pc->stallReason[i].pcSamplingStallReasonIndex;

        if (index >= REASON_LIMIT || !self->counters[index].name ||
            self->counters[index].not_issued || !pc->stallReason[i].samples)
            continue;
        row.reason = self->counters[index].name;
        row.samples = pc->stallReason[i].samples;
        row.not_issued = 0;
        for (size_t j = 0; j < pc->stallReasonCount; j++) {
            uint32_t other = pc->stallReason[j].pcSamplingStallReasonIndex;

            if (other < REASON_LIMIT && self->counters[other].not_issued &&
                self->counters[other].plain == index)
                row.not_issued = pc->stallReason[j].samples;
        }
        outbox_put(WIRE_MESSAGE(WIRE_SAMPLES, &row));
    }
}

static void buffer_send(const struct sampling *self, const CUpti_PCSamplingData *buffer)
{
    for (size_t i = 0; i < buffer->totalNumPcs && i < buffer->collectNumPcs; i++)
        instruction_send(self, &buffer->pPcData[i]);
    if (buffer->totalNumPcs && buffer->droppedSamples)
        outbox_notice("stall_samples_dropped", 1,
                      "The GPU dropped some stall samples. Raise --sampling-factor.");
}

/* What remains unread stays with CUPTI for the next call, so the loop can be bounded. */
static void sampling_read(struct sampling *self)
{
    CUpti_PCSamplingGetDataParams request = {CUpti_PCSamplingGetDataParamsSize, NULL, self->context,
                                             &self->read};

    for (int round = 0; round < 4096 && !self->overflowed; round++) {
        CUptiResult result;

        self->read.totalNumPcs = self->read.remainingNumPcs = 0;
        result = cupti.cuptiPCSamplingGetData(&request);
        self->overflowed = self->read.hardwareBufferFull;
        if (self->overflowed)
            outbox_notice("stall_samples_dropped", 1,
                          "The GPU's sample buffer overflowed, and later samples of that window or "
                          "run are missing. Raise --sampling-factor.");
        else if (result)
            outbox_notice("stall_samples_dropped", 1, "Stall samples could not be read (%s).",
                          cupti_describe(result));
        if (result)
            return;
        buffer_send(self, &self->read);
        if (!self->read.totalNumPcs && !self->configured.totalNumPcs)
            return;
    }
}

void sampler_collect(void)
{
    if (!lock_take())
        return;
    for (size_t i = 0; i < COUNT_OF(samplings); i++)
        if (samplings[i])
            sampling_read(samplings[i]);
    pthread_mutex_unlock(&lock);
}

static void sampling_end(struct sampling *self, bool gate_closed)
{
    CUpti_PCSamplingStopParams stop = {CUpti_PCSamplingStopParamsSize, NULL, self->context};

    /* Stopping while other threads launch deadlocks; disabling alone does not. */
    if (self->started && gate_closed)
        cupti.cuptiPCSamplingStop(&stop);
    sampling_read(self);
    sampling_disable(self);
    buffer_send(self, &self->configured);
    if (self->configured.totalNumPcs && self->configured.remainingNumPcs)
        outbox_notice("stall_samples_dropped", 1, "CUPTI discarded the last stall samples.");
    samplings[self->ordinal] = NULL;
    sampling_free(self);
}

/* NULL ends them all. */
static void samplings_end(CUcontext context)
{
    if (!lock_take())
        return;
    for (size_t i = 0; i < COUNT_OF(samplings); i++)
        if (samplings[i] && (!context || samplings[i]->context == context))
            sampling_end(samplings[i], !context);
    pthread_mutex_unlock(&lock);
}

void sampler_remove(CUcontext context)
{
    if (context)
        samplings_end(context);
}

void sampler_finish(void)
{
    samplings_end(NULL);
}

bool sampler_refused(void)
{
    return refused;
}
