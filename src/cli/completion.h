/* completion.h - `hone __complete WORD...`, which the scripts in shells/ call.
 *
 * The words are those after `hone`, and the last, which may be empty, is to be completed. The first
 * line of the answer has a kind and a number. Each other line has a candidate, and perhaps a tab
 * and its description.
 *
 *     words N      only those candidates; they follow the last word's first N characters
 *     files N      those, and the names of files; likewise `folders`, `programs` and `processes`
 *     command N    another command starts after N words, and the shell is to complete for that */
#pragma once

void print_completions(char **words);
