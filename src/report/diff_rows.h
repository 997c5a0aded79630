/* diff_rows.h - the findings of a comparison as rows of tables. */
#pragma once

#include "report/diff_findings.h"
#include "report/rows.h"

void describe_module_pair(const ModulePair *pair, Row *row);
void describe_finding(const Diff *diff, FindingKind kind, const Finding *finding, Row *row);

/* Of B's share over A's. */
double change_of_module_share(const ModulePair *pair);
