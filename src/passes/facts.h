/* facts.h - what the branches on the way to a place have shown, and what follows from that. */
#pragma once

#include "passes/terms.h"

enum { MAX_FACTS = 12 };

typedef struct {
    TermId flags;
    Outcomes outcomes; /* that are still possible */
} Fact;

/* The oldest makes way for a new one. */
typedef struct {
    uint32_t count;
    Fact items[MAX_FACTS];
} Facts;

typedef enum { VERDICT_FALSE, VERDICT_TRUE, VERDICT_OPEN } Verdict;

Extent facts_extent(const Facts *facts, const Terms *terms, TermId id);
Verdict facts_decide(const Facts *facts, const Terms *terms, TermId flags, uint8_t condition);
void facts_learn(Facts *facts, const Terms *terms, TermId flags, uint8_t condition);

/* Keeps what holds on either way. */
void facts_meet(Facts *facts, const Facts *other);
