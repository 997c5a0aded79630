#include "machine/model.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/folders.h"
#include "machine/rules.h"
#include "machine/shipped.h"

enum { MAX_MNEMONIC = 128 };

const Model *model_load(const char *name, Arena *arena, Error *err)
{
    if (name)
        return model_read(name, arena, err);
    const char *calibration = calibration_path(false, arena, &(Error){0});
    struct stat status;
    if (calibration && lstat(calibration, &status) == 0 && is_own_file(&status))
        return model_read(calibration, arena, err);
    return model_read(nearest_shipped_model(this_processor()), arena, err);
}

const char *model_name(const Model *model)
{
    return model->name;
}

const Resources *model_resources(const Model *model)
{
    return &model->resources;
}

static bool any_matches(const Patterns *patterns, const char *text)
{
    VEC_EACH (item, patterns) {
        const char *pattern = *item, *rest = text;
        while (*pattern >= 'a' && *pattern == *rest) /* most fail here, cheaply */
            pattern++, rest++;
        if (*pattern < 'a' && fnmatch(pattern, rest, 0) == 0)
            return true;
    }
    return false;
}

/* What is said of `addps` holds for `vaddps` too. */
bool names_mnemonic(const Patterns *patterns, const char *mnemonic)
{
    return any_matches(patterns, mnemonic) ||
           (mnemonic[0] == 'v' && any_matches(patterns, mnemonic + 1));
}

/* Returns the operands. */
static const char *split_form(const char *form, char mnemonic[MAX_MNEMONIC])
{
    size_t length = strcspn(form, " ");
    snprintf(mnemonic, MAX_MNEMONIC, "%.*s", (int)length, form);
    return form + length + (form[length] == ' ');
}

const Cost *model_cost(const Model *model, const char *form, bool *is_known)
{
    char mnemonic[MAX_MNEMONIC];
    const char *operands = split_form(form, mnemonic);
    *is_known = true;
    for (uint32_t i = model->rules.count; i-- > 0;) {
        const Rule *rule = &model->rules.items[i];
        if (names_mnemonic(&rule->mnemonics, mnemonic) &&
            (!rule->operands.count || any_matches(&rule->operands, operands)))
            return &rule->cost;
    }
    *is_known = false;
    return &model->fallback;
}

bool model_fuses(const Model *model, const char *form)
{
    char mnemonic[MAX_MNEMONIC];
    split_form(form, mnemonic);
    return any_matches(&model->fusing, mnemonic);
}

uint8_t model_domain(const Model *model, const char *form)
{
    char mnemonic[MAX_MNEMONIC];
    uint32_t number = model->domains.count;
    split_form(form, mnemonic);
    while (number && !names_mnemonic(&model->domains.items[number - 1], mnemonic))
        number--;
    return (uint8_t)number;
}

const char *model_units_name(const Model *model, uint32_t units, Arena *arena)
{
    const char *name = "";
    for (uint32_t i = 0; i < model->group_count; i++)
        if (model->groups[i].units == units)
            return model->groups[i].name;
    for (uint32_t i = 0; i < model->resources.unit_count; i++)
        if (units >> i & 1)
            name = arena_printf(arena, "%s%s%s", name, *name ? "|" : "",
                                model->resources.unit_names[i]);
    return name;
}
