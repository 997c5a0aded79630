#include "cli/commands.h"

#include <string.h>

#include "machine/model.h"

const Command *const COMMANDS[] = {&OPTIMIZE_COMMAND, &INSTRUMENT_COMMAND,
                                   &RECORD_COMMAND,   &RUN_COMMAND,
                                   &PROBE_COMMAND,    &REPORT_COMMAND,
                                   &EXPORT_COMMAND,   &IMPORT_COMMAND,
                                   &MERGE_COMMAND,    &DIFF_COMMAND,
                                   &ANALYZE_COMMAND,  &COMPARE_COMMAND,
                                   &CC_COMMAND,       NULL};

const Command *find_command(const char *name)
{
    const Command *const *command = COMMANDS;
    while (*command && strcmp(name, (*command)->name) != 0)
        command++;
    return *command;
}

const Option SEARCH_OPTIONS[] = {
    {BINARY_ROW},
    {DEBUG_DIR_ROW},
    {FIELD(search.source_folders), "source-dir", "DIR",
     "a folder of sources, or FROM=TO to change how their paths start"},
    {0}};

void list_models(Choices *choices, Arena *arena)
{
    add_choices(choices, shipped_model_names(), arena);
}
