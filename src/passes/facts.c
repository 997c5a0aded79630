#include "passes/facts.h"

/* How far a question about a term goes into its inputs. */
enum { MAX_DEPTH = 3 };

/* A value in both orders. With its sign bit flipped, a signed number sorts like an unsigned one. */
typedef struct {
    Extent plain, flipped;
} Bounds;

typedef struct {
    const Facts *facts;
    const Terms *terms;
    int depth;
} Question;

static Verdict decide(Question question, TermId flags, uint8_t condition);

static Extent overlap(Extent a, Extent b)
{
    return (Extent){MAX(a.low, b.low), MIN(a.high, b.high)};
}

static Extent flip(Extent extent, uint8_t size)
{
    uint64_t sign = size_mask(size) / 2 + 1;
    return (extent.low ^ extent.high) & sign ? (Extent){0, size_mask(size)}
                                             : (Extent){extent.low ^ sign, extent.high ^ sign};
}

/* `lower` is the condition that says, in this order, that the value is less than the other. */
static void narrow(Extent *extent, Extent other, Outcomes outcomes, uint8_t lower)
{
    Outcomes equal = outcomes_where(CONDITION_EQUAL), less = outcomes_where(lower);
    bool differs = !(outcomes & equal);
    if (!(outcomes & less))
        extent->low = MAX(extent->low, other.low + differs);
    if (!(outcomes & ~less & ~equal))
        extent->high = MIN(extent->high, other.high - differs);
    if (differs && extent_is_single(other) && !extent_is_single(*extent)) {
        extent->low += extent->low == other.low;
        extent->high -= extent->high == other.low;
    }
}

static void apply_fact(Bounds *bounds, const Terms *terms, Fact fact, TermId id, uint8_t size)
{
    const Term *flags = &terms->all.items[fact.flags];
    if (flags->kind != TERM_COMPARISON || (flags->left != id && flags->right != id))
        return;
    Outcomes outcomes = flags->left == id ? fact.outcomes : mirrored_outcomes(fact.outcomes);
    Extent other = term_at(terms, flags->left == id ? flags->right : flags->left).extent;
    narrow(&bounds->plain, other, outcomes, CONDITION_BELOW);
    Extent flipped = flags->size == size ? bounds->flipped : flip(bounds->plain, flags->size);
    narrow(&flipped, flip(other, flags->size), outcomes, CONDITION_LESS);
    bounds->plain = overlap(bounds->plain, flip(flipped, flags->size));
    bounds->flipped = flags->size == size ? flipped : bounds->flipped;
}

static Bounds bounds_of(Question question, TermId id, uint8_t size);

static Extent extent_by_inputs(Question question, const Term *term)
{
    if (question.depth++ == MAX_DEPTH || term->kind < TERM_LOW || term->kind == TERM_LOADED)
        return term->extent;
    if (term->kind == TERM_TRUTH) {
        Verdict verdict = decide(question, term->left, term->detail);
        return (Extent){verdict == VERDICT_TRUE, verdict != VERDICT_FALSE};
    }
    Extent left = bounds_of(question, term->left, WORD_BYTES).plain;
    Extent right = bounds_of(question, term->right, WORD_BYTES).plain;
    return overlap(term->extent, extent_from_inputs(term, left, right));
}

static Bounds bounds_of(Question question, TermId id, uint8_t size)
{
    const Term *term = &question.terms->all.items[id];
    const Facts *facts = question.facts;
    Extent extent = facts->count ? extent_by_inputs(question, term) : term->extent;
    Bounds bounds = {extent, flip(extent, size)};
    if (!term->is_compared || extent_is_single(extent))
        return bounds;
    for (uint32_t i = 0; i < facts->count; i++)
        apply_fact(&bounds, question.terms, facts->items[i], id, size);
    bounds.flipped = overlap(bounds.flipped, flip(bounds.plain, size));
    return bounds;
}

static Outcomes outcomes_in_order(Extent left, Extent right, uint8_t lower)
{
    Outcomes equal = outcomes_where(CONDITION_EQUAL), less = outcomes_where(lower);
    return (left.low < right.high ? less : 0) | (left.high > right.low ? ~less & ~equal : 0) |
           (left.low <= right.high && right.low <= left.high ? equal : 0);
}

static Outcomes outcomes_by_bounds(Question question, const Term *flags)
{
    if (flags->left == flags->right)
        return comparison_outcomes() & outcomes_where(CONDITION_EQUAL);
    Bounds left = bounds_of(question, flags->left, flags->size);
    Bounds right = bounds_of(question, flags->right, flags->size);
    bool fits = right.plain.high == 0 ||
                MAX(left.plain.high, right.plain.high) <= size_mask(flags->size) / 2;
    return comparison_outcomes() & outcomes_in_order(left.plain, right.plain, CONDITION_BELOW) &
           outcomes_in_order(left.flipped, right.flipped, CONDITION_LESS) &
           (fits ? outcomes_where(CONDITION_NO_OVERFLOW) : ALL_OUTCOMES);
}

static bool is_mirror_image(const Term *flags, const Term *other)
{
    return flags->kind == TERM_COMPARISON && other->kind == TERM_COMPARISON &&
           flags->size == other->size && flags->left == other->right && flags->right == other->left;
}

static Outcomes outcomes_of(Question question, TermId id)
{
    const Term *all = question.terms->all.items;
    Outcomes outcomes =
        all[id].kind == TERM_COMPARISON ? outcomes_by_bounds(question, &all[id]) : ALL_OUTCOMES;
    for (uint32_t i = 0; i < question.facts->count; i++) {
        Fact fact = question.facts->items[i];
        if (fact.flags == id)
            outcomes &= fact.outcomes;
        else if (is_mirror_image(&all[id], &all[fact.flags]))
            outcomes &= mirrored_outcomes(fact.outcomes);
    }
    return outcomes;
}

static Verdict decide(Question question, TermId flags, uint8_t condition)
{
    Outcomes outcomes = outcomes_of(question, flags), wanted = outcomes_where(condition);
    bool may_hold = outcomes & wanted, may_fail = outcomes & ~wanted;
    if (may_hold == may_fail)
        return VERDICT_OPEN;
    return may_hold ? VERDICT_TRUE : VERDICT_FALSE;
}

Extent facts_extent(const Facts *facts, const Terms *terms, TermId id)
{
    return bounds_of((Question){facts, terms, 0}, id, WORD_BYTES).plain;
}

Verdict facts_decide(const Facts *facts, const Terms *terms, TermId flags, uint8_t condition)
{
    return decide((Question){facts, terms, 0}, flags, condition);
}

static uint32_t find_fact(const Facts *facts, TermId flags)
{
    uint32_t place = 0;
    while (place < facts->count && facts->items[place].flags != flags)
        place++;
    return place;
}

static void add_fact(Facts *facts, Fact fact)
{
    uint32_t place = find_fact(facts, fact.flags);
    if (place == MAX_FACTS)
        memmove(facts->items, facts->items + 1, --place * sizeof fact);
    facts->items[place] = fact;
    facts->count = MAX(facts->count, place + 1);
}

/* A test of a truth value also tells of the flags that it was made from. */
void facts_learn(Facts *facts, const Terms *terms, TermId flags, uint8_t condition)
{
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        Outcomes outcomes = outcomes_of((Question){facts, terms, 0}, flags);
        add_fact(facts, (Fact){flags, outcomes & outcomes_where(condition)});
        TermId tested = term_at(terms, flags).left;
        Term truth = term_at(terms, tested);
        Extent extent =
            truth.kind == TERM_TRUTH ? facts_extent(facts, terms, tested) : truth.extent;
        if (truth.kind != TERM_TRUTH || !extent_is_single(extent))
            return;
        flags = truth.left;
        condition = truth.detail ^ !extent.low;
    }
}

void facts_meet(Facts *facts, const Facts *other)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < facts->count; i++) {
        Fact fact = facts->items[i];
        uint32_t place = find_fact(other, fact.flags);
        if (place == other->count)
            continue;
        fact.outcomes |= other->items[place].outcomes;
        facts->items[kept++] = fact;
    }
    facts->count = kept;
}
