/* Finds the command or tool that the words name, parses its options and runs it. */
#include <stdio.h>

#include "cli/help.h"
#include "cli/options.h"
#include "cli/progress_bar.h"
#include "cli/terminal.h"

/* What to run: one of the two. */
struct target {
    const struct command *command;
    const struct tool *tool;
};

static void complain(const char *message)
{
    struct text line = {0};

    terminal_escape(&line, message);
    fprintf(stderr, "stallscope: %s\n", text_string(&line));
    text_free(&line);
}

/* Reports a fault in the command line itself. */
static int usage_fail(const char *name, const struct error *error)
{
    complain(error_message(error));
    fprintf(stderr, "See: stallscope %s%s--help\n", name, *name ? " " : "");
    return EXIT_USAGE;
}

static int target_find(const char *name, struct target *target, struct error *error)
{
    *target = (struct target){.tool = tool_find(name)};
    for (size_t i = 0; commands[i]; i++)
        if (names_match(commands[i]->name, name))
            *target = (struct target){.command = commands[i]};
    if (target->command || target->tool)
        return 0;
    return error_set(error, ERROR_INVALID, "there is no command or tool \"%s\"", name);
}

static int help_show(struct target target, struct error *error)
{
    struct text page = {0};

    if (target.command)
        help_command(&page, target.command);
    else if (target.tool)
        help_tool(&page, target.tool);
    else
        help_overview(&page);
    return command_write(&page, error);
}

static int help_run(const struct command_call *call, struct error *error)
{
    struct target target = {0};
    struct text page = {0};

    if (argument_boolean(call->options, "reference")) {
        help_reference(&page);
        return command_write(&page, error);
    }
    if (call->operand_count && target_find(call->operands[0], &target, error) < 0)
        return usage_fail("", error);
    return help_show(target, error);
}

const struct command help_entry_command = {
    .name = "help",
    .summary = "Describe a command or a tool",
    .operands = "[NAME]",
    .options = (const struct parameter[]){{.name = "reference",
                                           .description = "Describe every tool, in Markdown.",
                                           .type = PARAMETER_BOOLEAN},
                                          {0}},
    .run = help_run,
};

static int operands_check(const struct command *command, const struct options *options,
                          struct error *error)
{
    if (options->json && !command->takes_json)
        return error_set(error, ERROR_INVALID, "%s does not take --json", command->name);
    if (options->operands.count && !command->operands)
        return error_set(error, ERROR_INVALID, "unexpected argument \"%s\"",
                         options->operands.items[0]);
    if ((int)options->operands.count < command->minimum_operands)
        return error_set(error, ERROR_INVALID, "%s needs %s", command->name, command->operands);
    return 0;
}

static int command_main(const struct command *command, char **words, struct options *options,
                        struct error *error)
{
    json_t *checked;
    int status;

    if (options_parse(options, words, command->options, command->operands_end_options, error) < 0)
        return usage_fail(command->name, error);
    if (options->help)
        return help_show((struct target){.command = command}, error);
    if (operands_check(command, options, error) < 0 ||
        !(checked = parameters_check(command->options, options->given, SPELLING_FLAG, error)))
        return usage_fail(command->name, error);
    status = command->run(&(struct command_call){.options = checked,
                                                 .operands = options->operands.items,
                                                 .operand_count = (int)options->operands.count,
                                                 .store_folder = options->store_folder,
                                                 .json = options->json},
                          error);
    json_decref(checked);
    return status;
}

static int tool_run(const struct tool *tool, const struct options *options, struct error *error)
{
    struct progress_bar bar;
    struct tool_context context = {
        .store_folder = options->store_folder, .command_line = true, .progress = &bar.progress};
    json_t *result;
    int status;

    progress_bar_begin(&bar);
    result = tool_invoke(tool, options->given, &context, error);
    progress_bar_end(&bar);
    status = result ? command_print(result, options->json, error) : -1;
    if (status == 0 && tool->failure && tool->failure(result)) {
        complain(tool->failure(result));
        status = EXIT_CHECK_FAILED;
    }
    json_decref(result);
    return status;
}

static int tool_main(const struct tool *tool, char **words, struct options *options,
                     struct error *error)
{
    struct parameter *parameters = tool_parameters(tool);
    json_t *checked = NULL;
    int status;

    if (!parameters)
        return error_no_memory(error);
    status = options_parse(options, words, parameters, false, error);
    if (status == 0 && options->help)
        status = help_show((struct target){.tool = tool}, error);
    else if (status < 0 || options_place_operands(options, parameters, error) < 0 ||
             !(checked = parameters_check(parameters, options->given, SPELLING_FLAG, error)))
        status = usage_fail(tool->name, error);
    else
        status = tool_run(tool, options, error);
    json_decref(checked);
    free(parameters);
    return status;
}

static int dispatch(char **words, struct options *leading, struct error *error)
{
    struct options options = {0};
    struct target target;
    int status;

    if (options_parse(leading, words, NULL, true, error) < 0)
        return usage_fail("", error);
    if (leading->version)
        return puts("stallscope " STALLSCOPE_VERSION) < 0;
    words = leading->operands.items;
    if (!*words)
        return help_show((struct target){0}, error) < 0 ? -1 : leading->help ? 0 : EXIT_USAGE;
    if (target_find(*words, &target, error) < 0)
        return usage_fail("", error);
    options.store_folder = leading->store_folder;
    options.json = leading->json;
    options.help = leading->help;
    status = target.command ? command_main(target.command, words + 1, &options, error)
                            : tool_main(target.tool, words + 1, &options, error);
    options_free(&options);
    return status;
}

int main(int argc, char **argv)
{
    struct options leading = {0};
    struct error error = {0};
    int status = dispatch(argv + (argc > 0), &leading, &error);

    if (status < 0) {
        complain(error_message(&error));
        status = EXIT_FAILURE;
    }
    options_free(&leading);
    error_clear(&error);
    return status;
}
