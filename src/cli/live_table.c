/* live_table.c - the program writes to the same terminal, so the table gets lines of its own, and
 * only those above them scroll. */
#include "cli/live_table.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define NEXT_LINE "\033D" /* in the same column, scrolling if need be */
#define CURSOR_UP "\033[%uA"
#define GO_TO_LINE "\033[%u;1H"
#define SCROLL_DOWN_TO "\033[1;%ur"
#define SCROLL_ALL "\033[r"
#define CLEAR_BELOW "\033[J"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

enum { USUAL_ROWS = 24, USUAL_COLUMNS = 80 };

static uint32_t height, screen_rows; /* as last drawn; the height is 0 while it is hidden */

bool terminal_can_move_cursor(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDERR_FILENO) && kind && *kind && strcmp(kind, "dumb") != 0;
}

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static ScreenArea measure_screen(void)
{
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return (ScreenArea){size.ws_row ? size.ws_row : USUAL_ROWS,
                        size.ws_col ? size.ws_col : USUAL_COLUMNS};
}

static void give_back_lines(Buffer *out, Arena *arena)
{
    if (height)
        write_chars(out, arena_printf(arena,
                                      SAVE_CURSOR SCROLL_ALL GO_TO_LINE CLEAR_BELOW RESTORE_CURSOR,
                                      screen_rows - height + 1));
    height = 0;
}

static void take_lines(Buffer *out, uint32_t count, uint32_t rows, Arena *arena)
{
    height = count;
    screen_rows = rows;
    for (uint32_t i = 0; i < height; i++)
        write_chars(out, NEXT_LINE);
    write_chars(out, arena_printf(arena, CURSOR_UP SAVE_CURSOR SCROLL_DOWN_TO RESTORE_CURSOR,
                                  height, rows - height));
}

static void draw(LineMaker *make_lines, Buffer *out, Arena *arena)
{
    ScreenArea screen = measure_screen();
    uint32_t rows = screen.rows;
    Patterns lines = make_lines((ScreenArea){rows / 2, screen.columns}, arena);
    uint32_t count = MIN(lines.count, rows / 2);
    if (count != height || rows != screen_rows)
        give_back_lines(out, arena);
    if (!count)
        return;
    if (!height)
        take_lines(out, count, rows, arena);
    write_chars(out, SAVE_CURSOR WRAP_OFF);
    for (uint32_t i = 0; i < count; i++)
        write_chars(out, arena_printf(arena, GO_TO_LINE "%s%s", rows - count + 1 + i,
                                      i ? "" : CLEAR_BELOW, lines.items[i]));
    write_chars(out, WRAP_ON RESTORE_CURSOR);
}

/* In one write, so that the program's output cannot come in between. */
void show_at_foot(LineMaker *make_lines, bool is_shown)
{
    Arena arena = {0};
    Buffer out = {0};
    if (is_shown && !is_in_background())
        draw(make_lines, &out, &arena);
    else
        give_back_lines(&out, &arena);
    if (out.size)
        fwrite(out.data, 1, out.size, stderr);
    buffer_free(&out);
    arena_free(&arena);
}
