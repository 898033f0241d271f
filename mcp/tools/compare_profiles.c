#include "mcp/tool.h"
#include "queries/compare/compare.h"
#include "store/profile.h"

static json_t *run(const struct tool_call *call, struct error *error)
{
    const char *baseline = argument_string(call->arguments, "baseline");
    const char *profile = argument_string(call->arguments, "profile");
    struct compare_request request = {.baseline_scope = *call->scope,
                                      .scope = *call->scope,
                                      .gated = argument_given(call->arguments, "fail_over"),
                                      .fail_over_pct =
                                          argument_number(call->arguments, "fail_over")};
    struct scope *earlier = &request.baseline_scope;
    json_t *result = NULL;

    earlier->start_ns = INT64_MIN;
    earlier->end_ns = INT64_MAX;
    if (tool_read_range(call, "baseline_start_ms", "baseline_end_ms", earlier, error) < 0)
        return NULL;
    if (!(baseline && profile) &&
        (!(baseline || profile) ||
         (earlier->start_ns == call->scope->start_ns && earlier->end_ns == call->scope->end_ns))) {
        error_record(error, ERROR_INVALID,
                     "give both baseline and profile; or one profile and two ranges, "
                     "baseline_start_ms to baseline_end_ms and start_ms to end_ms");
        return NULL;
    }
    if ((request.baseline = tool_open_profile(call, baseline ? baseline : profile, error)) &&
        (request.profile = tool_open_profile(call, profile ? profile : baseline, error)))
        result = compare_profiles(&request, error);
    profile_close(request.baseline);
    profile_close(request.profile);
    return result;
}

const struct tool compare_profiles_tool = {
    .name = "compare_profiles",
    .title = "Compare two runs",
    .description =
        "Compare two profiles, or two time ranges of one. Says whether the mean step got "
        "slower or faster beyond step-to-step noise, and which parts of the step and "
        "which kernels explain it. Without steps it compares kernels call by call. "
        "Percentages are of the baseline.",
    .details =
        "A step's time is its span on the GPU, idle included, averaged over devices. Only whole "
        "steps after warm-up count. `parts` add up to `change_ns`; kernels can overlap, so theirs "
        "need not. `noise_pct` is half of the 95% interval of the change, by Welch's test. It "
        "covers variation within each run, not between runs or machines.\n\n"
        "With --fail-over the command exits with status 3 if the slowdown exceeds both that "
        "percentage and the noise, or if the two sides cannot be compared:\n\n"
        "    stallscope compare-profiles main.json.gz branch.json.gz --fail-over 5",
    .takes = TAKES_DEVICE | TAKES_RANGE | TAKES_PAGE,
    .default_limit = 8,
    .parameters =
        (const struct parameter[]){
            {.name = "baseline",
             .description = "The profile from before.",
             .positional = true,
             .names_profile = true},
            {.name = "profile",
             .description = "The profile from after. Give only one to compare two of its ranges.",
             .positional = true,
             .names_profile = true},
            {.name = "baseline_start_ms",
             .description = "The baseline's range; start_ms and end_ms are the profile's.",
             .type = PARAMETER_NUMBER},
            {.name = "baseline_end_ms", .description = "Its end.", .type = PARAMETER_NUMBER},
            {.name = "step_name", .description = "Take ranges whose name has this as the steps."},
            {.name = "fail_over",
             .description = "Add a gate that fails on a slowdown over this percentage.",
             .type = PARAMETER_NUMBER,
             .maximum = 1e6,
             .placeholder = "PERCENT"},
            {0}},
    .run = run,
    .failure = compare_failure,
};
