#include "cli/command.h"

/* clang-format off */
#define EACH_COMMAND(COMMAND) \
    COMMAND(import) \
    COMMAND(record) \
    COMMAND(serve) \
    COMMAND(doctor) \
    COMMAND(help_entry) \
    /* one COMMAND(name) a line, above this one */
/* clang-format on */

#define DECLARE(name) extern const struct command name##_command;
#define LIST(name) &name##_command,

EACH_COMMAND(DECLARE)

const struct command *const commands[] = {EACH_COMMAND(LIST) NULL};
