/*
 * The fake CUPTI's PC sampling. Each launch of a kernel gives SAMPLED_PCS instructions the same
 * counts: 6 long_scoreboard, 3 of them not issued, and 2 selected. As in the real one, the counters
 * are not listed in index order, and the last samples appear only on disabling.
 */
#include <cupti_pcsampling.h>
#include <stdio.h>
#include <string.h>

#include "tests/cuda/fake_cupti.h"
#include "util/array.h"

#define SAMPLED_PCS 4
#define CHECKSUM 0x5eed

static const struct {
    const char *name;
    uint32_t index, samples;
} counters[] = {
    {"smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued", 9, 3},
    {"smsp__pcsamp_sample_count", 0, 8},
    {"smsp__pcsamp_warps_issue_stalled_selected", 11, 2},
    {"smsp__pcsamp_warps_issue_stalled_long_scoreboard", 4, 6},
};

struct tally {
    CUfunction function;
    uint32_t launches;
};

static struct sampler {
    bool enabled, used, controlled, started;
    uint32_t factor;
    CUpti_PCSamplingData *configured;
    ARRAY_OF(struct tally) tallies;
} samplers[FAKE_DEVICES];

void sampling_note(const struct fake_work *work)
{
    struct sampler *sampler = &samplers[work->device];

    /* Enabling again without finalizing yields no samples. */
    if (!sampler->enabled || sampler->used || (sampler->controlled && !sampler->started))
        return;
    for (size_t i = 0; i < sampler->tallies.count; i++)
        if (sampler->tallies.items[i].function == work->function) {
            sampler->tallies.items[i].launches++;
            return;
        }
    if (!array_push(&sampler->tallies, (struct tally){work->function, 1}))
        abort();
}

bool sampling_is_enabled(void)
{
    return samplers[0].enabled || samplers[1].enabled;
}

void sampling_finalize(void)
{
    if (sampling_is_enabled())
        fake_violation("cuptiFinalize", "PC sampling is still enabled");
    for (int device = 0; device < FAKE_DEVICES; device++)
        array_free(&samplers[device].tallies);
    memset(samplers, 0, sizeof(samplers));
}

static void buffer_fill(struct sampler *sampler, CUpti_PCSamplingData *buffer, size_t held_back)
{
    pthread_mutex_lock(&cupti_lock);
    buffer->totalNumPcs = 0;
    while (sampler->tallies.count > held_back &&
           buffer->totalNumPcs + SAMPLED_PCS <= buffer->collectNumPcs) {
        struct tally tally = sampler->tallies.items[--sampler->tallies.count];

        for (uint64_t i = 0; i < SAMPLED_PCS; i++) {
            CUpti_PCSamplingPCData *pc = &buffer->pPcData[buffer->totalNumPcs++];

            pc->cubinCrc = CHECKSUM;
            pc->pcOffset = 16 * i;
            pc->functionName = (char *)tally.function->name;
            pc->stallReasonCount = COUNT_OF(counters);
            for (size_t j = 0; j < COUNT_OF(counters); j++)
                pc->stallReason[j] = (CUpti_PCSamplingStallReason){
                    counters[j].index, counters[j].samples * tally.launches};
        }
    }
    pthread_mutex_unlock(&cupti_lock);
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams *request)
{
    request->cubinCrc = CHECKSUM;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams *request)
{
    if (getenv("FAKE_NO_PERMISSION"))
        return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    samplers[request->ctx->device].enabled = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams *request)
{
    struct sampler *sampler = &samplers[request->ctx->device];

    sampler->enabled = false;
    sampler->used = true;
    buffer_fill(sampler, sampler->configured, 0);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams *request)
{
    fake_require_quiet(__func__);
    samplers[request->ctx->device].started = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams *request)
{
    fake_require_quiet(__func__);
    samplers[request->ctx->device].started = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *request)
{
    struct sampler *sampler = &samplers[request->ctx->device];

    if (request->pcSamplingData == sampler->configured)
        fake_violation(__func__, "reading into the configured buffer loses its samples");
    buffer_fill(sampler, request->pcSamplingData, 1);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams *request)
{
    *request->numStallReasons = COUNT_OF(counters);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *request)
{
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        request->stallReasonIndex[i] = counters[i].index;
        snprintf(request->stallReasons[i], CUPTI_STALL_REASON_STRING_SIZE, "%s", counters[i].name);
    }
    return CUPTI_SUCCESS;
}

CUptiResult
cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *request)
{
    struct sampler *sampler = &samplers[request->ctx->device];

    for (size_t i = 0; i < request->numAttributes; i++) {
        const CUpti_PCSamplingConfigurationInfo *setting =
            &request->pPCSamplingConfigurationInfo[i];
        CUpti_PCSamplingConfigurationAttributeType type = setting->attributeType;

        if (type == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD)
            sampler->factor = setting->attributeData.samplingPeriodData.samplingPeriod;
        if (type == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL)
            sampler->controlled =
                setting->attributeData.enableStartStopControlData.enableStartStopControl;
        if (type == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER)
            sampler->configured = setting->attributeData.samplingDataBufferData.samplingDataBuffer;
    }
    return CUPTI_SUCCESS;
}

/* It grants no factor above 20, so that a test can tell the one read back from the one asked for.
 */
CUptiResult
cuptiPCSamplingGetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *request)
{
    uint32_t factor = samplers[request->ctx->device].factor;

    request->pPCSamplingConfigurationInfo->attributeData.samplingPeriodData.samplingPeriod =
        factor > 20 ? 20 : factor;
    return CUPTI_SUCCESS;
}
