/* help.h - what --help and the man pages say. A style decides how it looks. */
#pragma once

#include <stdio.h>

#include "cli/commands.h"

typedef struct {
    void (*title)(FILE *out, const char *page, const char *summary);
    void (*heading)(FILE *out, const char *text);
    void (*paragraph)(FILE *out, const char *text);
    void (*verbatim)(FILE *out, const char *lines);
    void (*item)(FILE *out, const char *term, const char *text);
    void (*inner_item)(FILE *out, const char *term, const char *text);
    const char *usage_heading;
    bool is_manual; /* which says more */
} HelpStyle;

extern const HelpStyle TERMINAL_STYLE, MANUAL_STYLE;

void write_overview(const HelpStyle *style, FILE *out);
void write_command_help(const Command *command, const HelpStyle *style, FILE *out);

/* hone.1, and hone-NAME.1 for each command. */
bool write_manual(const char *folder, Error *err);
