/* live_table.h - keeps some lines at the foot of the terminal while a program runs. */
#pragma once

#include "report/probe_output.h"

bool terminal_can_move_cursor(void);

typedef Patterns LineMaker(ScreenArea area, Arena *arena);

/* For JobClient.show. */
void show_at_foot(LineMaker *make_lines, bool is_shown);
