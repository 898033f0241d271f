#include "cli/command.h"

#include <stdio.h>

#include "cli/readable.h"
#include "mcp/json.h"

int command_write(struct text *page, struct error *error)
{
    int result = 0;

    if (page->failed)
        result = error_no_memory(error);
    else if (fputs(text_string(page), stdout) < 0 || fflush(stdout) != 0)
        result = error_errno(error, "cannot write the output");
    text_free(page);
    return result;
}

int command_print(const json_t *result, bool as_json, struct error *error)
{
    struct text page = {0};

    if (as_json) {
        json_append(&page, result);
        text_append(&page, "\n", 1);
    } else {
        readable_append(&page, result);
    }
    return command_write(&page, error);
}
