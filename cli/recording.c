#include "cli/recording.h"

#include "store/profile.h"

void recording_print_caveats(struct store *store, const char *name, FILE *stream,
                             const char *prefix)
{
    struct profile *profile = profile_open(store, name, NULL);

    for (size_t i = 0; profile && i < profile_info(profile)->caveats.count; i++) {
        fputs(prefix, stream);
        for (const char *c = profile_info(profile)->caveats.items[i].message; *c; c++)
            fputc(*c >= ' ' && *c <= '~' ? *c : '?', stream);
        fputc('\n', stream);
    }
    profile_close(profile);
}
