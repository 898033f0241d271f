/* Help, written from the tool and command tables. */
#pragma once

#include "cli/command.h"
#include "mcp/tool.h"

void help_overview(struct text *page);
void help_command(struct text *page, const struct command *command);
void help_tool(struct text *page, const struct tool *tool);
/* The Markdown reference of every tool: docs/tools.md. */
void help_reference(struct text *page);
