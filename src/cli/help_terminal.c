/* help_terminal.c - help as plain text, in 80 columns. */
#include <string.h>

#include "cli/help.h"

enum { WIDTH = 80, MARGIN = 2, INNER_MARGIN = 10, TEXT_COLUMN = 26, GAP = 2 };

/* The cursor is at `indent` already. */
static void write_wrapped(FILE *out, const char *text, int indent)
{
    for (int column = indent; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > WIDTH) {
            fprintf(out, "\n%*s", indent, "");
            column = indent;
        }
        fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
        column += (column > indent) + length;
        text += length;
    }
    fputc('\n', out);
}

static void write_title(FILE *out, const char *page, const char *summary)
{
    fprintf(out, "%s: %s\n", page, summary);
}

static void write_heading(FILE *out, const char *text)
{
    fprintf(out, "\n%s:\n", text);
}

static void write_paragraph(FILE *out, const char *text)
{
    fputc('\n', out);
    write_wrapped(out, text, 0);
}

static void write_verbatim(FILE *out, const char *lines)
{
    for (size_t length; *lines; lines += length + 1) {
        length = strcspn(lines, "\n");
        fprintf(out, "%*s%.*s\n", MARGIN, "", (int)length, lines);
    }
}

static void write_columns(FILE *out, int margin, const char *term, const char *text)
{
    int column = margin + (int)strlen(term);
    bool fits = column + GAP <= TEXT_COLUMN;
    fprintf(out, "%*s%s%s%*s", margin, "", term, fits ? "" : "\n",
            TEXT_COLUMN - (fits ? column : 0), "");
    write_wrapped(out, text, TEXT_COLUMN);
}

/* Long options line up, whether or not a short form precedes them. */
static void write_item(FILE *out, const char *term, const char *text)
{
    write_columns(out, MARGIN + (strncmp(term, "--", 2) ? 0 : (int)strlen("-o, ")), term, text);
}

static void write_inner_item(FILE *out, const char *term, const char *text)
{
    write_columns(out, INNER_MARGIN, term, text);
}

const HelpStyle TERMINAL_STYLE = {.title = write_title,
                                  .heading = write_heading,
                                  .paragraph = write_paragraph,
                                  .verbatim = write_verbatim,
                                  .item = write_item,
                                  .inner_item = write_inner_item,
                                  .usage_heading = "Usage"};
