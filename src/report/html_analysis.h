/* html_analysis.h - the chunks of the page that hold what `hone analyze` finds. */
#pragma once

#include "report/html_page.h"

/* Finds each module's `layout`, and analyzes the hot functions of the costliest into the page's
 * `analyses`; the two share a survey. It changes nothing else, and reads only what the study has
 * found already. */
void lay_out_and_analyze(Page *page);
