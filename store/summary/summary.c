#include "store/summary/summary.h"

int summary_compute(struct summary *summary, const struct timeline *timeline,
                    const struct summary_options *options, struct error *error)
{
    for (size_t i = 0; i < timeline->activities.count; i++) {
        const struct activity *activity = &timeline->activities.items[i];
        int64_t ns = activity->end_ns - activity->start_ns;
        struct kernel_row row = {activity->device,
                                 activity->name,
                                 activity->kind,
                                 1,
                                 ns,
                                 ns,
                                 ns,
                                 .squares = (double)ns * (double)ns};

        if (activity->start_ns < options->end_ns && activity->end_ns > options->start_ns &&
            !summary_merge(summary, TABLE_KERNELS, &row))
            return error_no_memory(error);
    }
    return 0;
}
