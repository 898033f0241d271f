#include "cli/help.h"

#include <ctype.h>

#include "cli/options.h"
#include "cli/terminal.h"

#define SUMMARY_COLUMN 23
#define OPTION_COLUMN 26

static void dashed_append(struct text *page, const char *name)
{
    for (; *name; name++)
        text_append(page, *name == '_' ? "-" : name, 1);
}

static void placeholder_append(struct text *page, const struct parameter *parameter)
{
    if (parameter->placeholder) {
        text_printf(page, "%s", parameter->placeholder);
    } else if (parameter->type != PARAMETER_STRING && !parameter->positional) {
        text_printf(page, "N");
    } else {
        for (const char *letter = parameter->name; *letter; letter++)
            text_printf(page, "%c", toupper((unsigned char)*letter));
    }
}

/* The description, then the choices, bounds and default. */
static char *parameter_meaning(const struct parameter *parameter)
{
    struct text meaning = {0};

    text_printf(&meaning, "%s", parameter->description ? parameter->description : "");
    if (parameter->choices || parameter->minimum != 0 || parameter->maximum != 0) {
        text_printf(&meaning, " Takes ");
        parameter_append_values(&meaning, parameter);
        text_printf(&meaning, ".");
    }
    if (parameter->fallback)
        text_printf(&meaning, " Default: %s.", parameter->fallback);
    return text_take(&meaning);
}

static void option_append(struct text *page, const struct parameter *parameter)
{
    char *meaning = parameter_meaning(parameter);

    text_printf(page, "  ");
    if (parameter->letter)
        text_printf(page, "-%c, ", parameter->letter);
    if (!parameter->positional)
        name_append(page, parameter->name, SPELLING_FLAG);
    if (parameter->type != PARAMETER_BOOLEAN) {
        text_printf(page, "%s", parameter->positional ? "" : " ");
        placeholder_append(page, parameter);
    }
    text_printf(page, "  ");
    terminal_wrap(page, meaning ? meaning : "", OPTION_COLUMN);
    free(meaning);
}

static void options_append(struct text *page, const struct parameter *parameter, bool takes_json)
{
    text_printf(page, "\nOptions:\n");
    for (; parameter && parameter->name; parameter++)
        option_append(page, parameter);
    for (parameter = common_options; parameter->name; parameter++)
        if (takes_json || strcmp(parameter->name, "json") != 0)
            option_append(page, parameter);
}

static void summary_append(struct text *page, const char *name, const char *description)
{
    const char *stop = strstr(description, ". ");
    char *sentence = strndup(description, stop ? (size_t)(stop - description) : SIZE_MAX);

    if (sentence && text_ends_with(sentence, "."))
        sentence[strlen(sentence) - 1] = '\0';
    text_printf(page, "  ");
    dashed_append(page, name);
    text_printf(page, " ");
    terminal_wrap(page, sentence ? sentence : "", SUMMARY_COLUMN);
    free(sentence);
}

void help_overview(struct text *page)
{
    text_printf(page, "stallscope tells you, or your agent, why a GPU job is slow.\n\n"
                      "Usage: stallscope COMMAND [OPTIONS]\n"
                      "       stallscope TOOL PROFILE [--ARGUMENT VALUE]... [--json]\n\n"
                      "Commands:\n");
    for (size_t i = 0; commands[i]; i++)
        summary_append(page, commands[i]->name, commands[i]->summary);
    text_printf(page, "\nTools (PROFILE is a name in the store, or a trace's path):\n");
    for (size_t i = 0; tools[i]; i++)
        summary_append(page, tools[i]->name, tools[i]->description);
    options_append(page, NULL, true);
    text_printf(page, "  %-*sShow the version.\n", OPTION_COLUMN - 2, "--version");
}

static void paragraph_append(struct text *page, const char *paragraph)
{
    if (!paragraph)
        return;
    text_printf(page, "\n");
    terminal_wrap(page, paragraph, 0);
}

void help_command(struct text *page, const struct command *command)
{
    text_printf(page, "Usage: stallscope %s [OPTIONS]%s%s\n", command->name,
                command->operands ? " " : "", command->operands ? command->operands : "");
    paragraph_append(page, command->description ? command->description : command->summary);
    options_append(page, command->options, command->takes_json);
}

static void usage_append(struct text *page, const struct tool *tool,
                         const struct parameter *parameter)
{
    text_printf(page, "stallscope ");
    dashed_append(page, tool->name);
    for (; parameter && parameter->name; parameter++) {
        if (!parameter->positional)
            continue;
        text_printf(page, parameter->required ? " " : " [");
        placeholder_append(page, parameter);
        text_printf(page, "%s", parameter->required ? "" : "]");
    }
    text_printf(page, " [OPTIONS]\n");
}

void help_tool(struct text *page, const struct tool *tool)
{
    struct parameter *parameters = tool_parameters(tool);

    text_printf(page, "Usage: ");
    usage_append(page, tool, parameters);
    paragraph_append(page, tool->description);
    paragraph_append(page, tool->details);
    options_append(page, parameters, true);
    free(parameters);
}

static void reference_section(struct text *page, const struct tool *tool)
{
    struct parameter *parameters = tool_parameters(tool);

    text_printf(page, "\n## %s\n\n    ", tool->name);
    usage_append(page, tool, parameters);
    text_printf(page, "\n%s\n", tool->description);
    if (tool->details)
        text_printf(page, "\n%s%s", tool->details, text_ends_with(tool->details, "\n") ? "" : "\n");
    text_printf(page, "\n| argument | type | meaning |\n|---|---|---|\n");
    for (const struct parameter *each = parameters; each && each->name; each++) {
        char *meaning = parameter_meaning(each);

        text_printf(page, "| `%s` | %s%s | %s |\n", each->name, parameter_type_name(each),
                    each->required ? ", required" : "", meaning ? meaning : "");
        free(meaning);
    }
    free(parameters);
}

void help_reference(struct text *page)
{
    text_printf(page,
                "# Tools\n\n"
                "<!-- Generated by: stallscope help --reference > docs/tools.md -->\n\n"
                "Each tool is an MCP tool and a command. As a command it takes `--argument VALUE`, "
                "with dashes or\nunderscores, and a trace's path in place of a profile's name. "
                "[mcp.md](mcp.md) has the rules that all\nreplies follow.\n\n"
                "| tool | subject |\n|---|---|\n");
    for (size_t i = 0; tools[i]; i++)
        text_printf(page, "| [`%s`](#%s) | %s |\n", tools[i]->name, tools[i]->name,
                    tools[i]->title);
    for (size_t i = 0; tools[i]; i++)
        reference_section(page, tools[i]);
}
