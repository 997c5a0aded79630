/* help_manual.c - help as a man page. */
#include <ctype.h>

#include "cli/help.h"

/* troff would turn these into typographic characters, which a shell does not take. */
static const char *escape_for(char letter)
{
    switch (letter) {
    case '\\':
        return "\\e";
    case '-':
        return "\\-";
    case '\'':
        return "\\(aq";
    case '`':
        return "\\(ga";
    case '~':
        return "\\(ti";
    case '^':
        return "\\(ha";
    default:
        return NULL;
    }
}

static void write_text(FILE *out, const char *text)
{
    for (const char *next = text; *next; next++) {
        if (*next == '.' && (next == text || next[-1] == '\n'))
            fputs("\\&", out);
        if (escape_for(*next))
            fputs(escape_for(*next), out);
        else
            fputc(*next, out);
    }
}

static void write_capitals(FILE *out, const char *text)
{
    for (; *text; text++)
        write_text(out, (char[]){(char)toupper((unsigned char)*text), 0});
}

/* There is no date, so that each build gives the same page. */
static void write_title(FILE *out, const char *page, const char *summary)
{
    fputs(".TH ", out);
    write_capitals(out, page);
    fputs(" 1 \"\" \"hone " HONE_VERSION "\" \"hone manual\"\n.nh\n.ad l\n.SH NAME\n", out);
    write_text(out, page);
    fputs(" \\- ", out);
    write_text(out, summary);
    fputc('\n', out);
}

static void write_heading(FILE *out, const char *text)
{
    fputs(".SH ", out);
    write_capitals(out, text);
    fputc('\n', out);
}

static void write_paragraph(FILE *out, const char *text)
{
    fputs(".PP\n", out);
    write_text(out, text);
    fputc('\n', out);
}

static void write_verbatim(FILE *out, const char *lines)
{
    fputs(".EX\n", out);
    write_text(out, lines);
    fputs(".EE\n", out);
}

static void write_item(FILE *out, const char *term, const char *text)
{
    fputs(".TP\n\\fB", out);
    write_text(out, term);
    fputs("\\fR\n", out);
    write_text(out, text);
    fputc('\n', out);
}

static void write_inner_item(FILE *out, const char *term, const char *text)
{
    fputs(".RS\n", out);
    write_item(out, term, text);
    fputs(".RE\n", out);
}

const HelpStyle MANUAL_STYLE = {.title = write_title,
                                .heading = write_heading,
                                .paragraph = write_paragraph,
                                .verbatim = write_verbatim,
                                .item = write_item,
                                .inner_item = write_inner_item,
                                .usage_heading = "Synopsis",
                                .is_manual = true};
