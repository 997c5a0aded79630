#include "probe/selectors.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/naming.h"
#include "base/prefixes.h"
#include "live/launch.h"

#define DIGITS "0123456789"
#define STUB_SUFFIX "@plt"

static const char *take_kind(const char *text, uint8_t *kinds)
{
    static const struct {
        const char *prefix;
        uint8_t kinds;
    } forms[] = {
        {"site:", SELECTS_SITES}, {"function:", SELECTS_FUNCTIONS}, {"loops:", SELECTS_LOOPS}};
    for (size_t i = 0; i < COUNT(forms); i++) {
        size_t length = strlen(forms[i].prefix);
        if (strncmp(text, forms[i].prefix, length) == 0 && text[length] != ':') {
            *kinds = forms[i].kinds;
            return text + length;
        }
    }
    *kinds = SELECTS_SITES | SELECTS_FUNCTIONS;
    return text;
}

/* Not the colons of `a::b` or `[abi:cxx11]`. */
static char *find_separator(char *text)
{
    int depth = 0;
    for (char *next = text; *next; next++) {
        depth += (*next == '[') - (*next == ']');
        if (next[0] == ':' && next[1] == ':')
            next++;
        else if (*next == ':' && depth <= 0)
            return next;
    }
    return NULL;
}

/* Cuts the lines off the text, if it ends with any. */
static bool take_lines(char *text, Selector *selector, Error *err)
{
    char *colon = strrchr(text, ':'), *end;
    if (!colon || !isdigit((uint8_t)colon[1]) || colon[1 + strspn(colon + 1, DIGITS "-")])
        return true;
    unsigned long first = strtoul(colon + 1, &end, 10), last = first;
    if (end[0] == '-' && isdigit((uint8_t)end[1]))
        last = strtoul(end + 1, &end, 10);
    if (*end || first == 0 || first > last || last > UINT32_MAX)
        return error_set(err, "lines are written as 12 or 12-20");
    *colon = '\0';
    selector->kinds = SELECTS_LINES;
    selector->first_line = (uint32_t)first;
    selector->last_line = (uint32_t)last;
    return true;
}

static bool is_identifier(const char *text)
{
    while (isalnum((uint8_t)*text) || *text == '_')
        text++;
    return !*text;
}

static bool parse_selector(const char *text, Selector *selector, Arena *arena, Error *err)
{
    *selector = (Selector){.text = text};
    selector->whole = take_kind(text, &selector->kinds);
    char *rest = arena_printf(arena, "%s", selector->whole);
    if (selector->whole == text && !take_lines(rest, selector, err))
        return false;
    char *separator = find_separator(rest);
    if (separator) {
        *separator = '\0';
        selector->module = rest;
    }
    selector->name = separator ? separator + 1 : rest;
    selector->is_identifier = is_identifier(selector->name);
    return (*selector->name && *rest) || error_set(err, "a name is missing");
}

/* A pattern that is given twice is one selector. */
static bool add_selectors(Selectors *selectors, const Patterns *patterns, SelectorSet *set,
                          Arena *arena, Error *err)
{
    VEC_EACH (text, patterns) {
        uint32_t index = 0;
        Selector selector;
        while (index < selectors->items.count &&
               strcmp(selectors->items.items[index].text, *text) != 0)
            index++;
        if (index == MAX_SELECTORS)
            return error_set(err, "there can be at most %d patterns", MAX_SELECTORS);
        if (!parse_selector(*text, &selector, arena, err))
            return error_wrap(err, "pattern '%s'", *text);
        if (index == selectors->items.count)
            vec_push(arena, &selectors->items, selector);
        *set |= selector_bit(index);
    }
    return true;
}

bool selectors_parse(Selectors *selectors, const Patterns *at, const Patterns *inside, Arena *arena,
                     Error *err)
{
    const Patterns all_sites = {(const char *[]){"site:*"}, 1, 1};
    *selectors = (Selectors){0};
    return add_selectors(selectors, at->count ? at : &all_sites, &selectors->measured, arena,
                         err) &&
           add_selectors(selectors, inside, &selectors->contexts, arena, err);
}

void selectors_follow_links(Selectors *selectors, const char *program, Arena *arena)
{
    VEC_EACH (selector, &selectors->items) {
        char real[PATH_MAX];
        Error unused;
        if (!selector->module)
            continue;
        bool is_program = program && strcmp(basename(program), selector->module) == 0;
        const char *path = find_program(arena, is_program ? program : selector->module, &unused);
        if (path && realpath(path, real))
            selector->module_file = arena_printf(arena, "%s", real);
    }
}

bool has_wildcards(const char *pattern)
{
    return strpbrk(pattern, "*?[") != NULL;
}

static bool matches(const char *pattern, const char *text)
{
    return patterns_match(&(Patterns){&pattern, 1, 1}, text);
}

SelectorSet selectors_of_kinds(const Selectors *selectors, unsigned kinds)
{
    SelectorSet set = 0;
    for (uint32_t i = 0; i < selectors->items.count; i++)
        set |= selectors->items.items[i].kinds & kinds ? selector_bit(i) : 0;
    return set;
}

/* libz.so.1.2.13 is also libz.so.1, libz.so and libz. */
static bool matches_module(const char *pattern, const char *path)
{
    char name[NAME_MAX + 1];
    if (patterns_match_file(&(Patterns){&pattern, 1, 1}, path))
        return true;
    snprintf(name, sizeof name, "%s", basename(path));
    const char *suffix = strstr(name, ".so");
    for (char *dot; suffix && (dot = strrchr(name, '.')) && dot >= suffix;) {
        *dot = '\0';
        if (matches(pattern, name))
            return true;
    }
    return false;
}

static bool leads_to(const char *path, const char *file)
{
    char real[PATH_MAX];
    return file && realpath(path, real) && strcmp(real, file) == 0;
}

SelectorSet selectors_of_module(const Selectors *selectors, const char *path)
{
    SelectorSet set = 0;
    for (uint32_t i = 0; i < selectors->items.count; i++) {
        const Selector *selector = &selectors->items.items[i];
        if (!selector->module || matches_module(selector->module, path) ||
            leads_to(path, selector->module_file))
            set |= selector_bit(i);
    }
    return set;
}

SelectorSet selectors_of_site(const Selectors *selectors, SelectorSet of_module, const char *name)
{
    SelectorSet set = 0;
    EACH_SELECTOR (i, *name ? selectors_of_kinds(selectors, SELECTS_SITES) : 0) {
        const Selector *selector = &selectors->items.items[i];
        if (((of_module & selector_bit(i)) && matches(selector->name, name)) ||
            (selector->module && matches(selector->whole, name)))
            set |= selector_bit(i);
    }
    return set;
}

/* Each of these shortens a demangled name, and says whether it has. */

static bool remove_abi_tags(char *name)
{
    bool has_any = false;
    for (char *tag = name, *end; (tag = strstr(tag, "[abi:")) && (end = strchr(tag, ']'));) {
        memmove(tag, end + 1, strlen(end + 1) + 1);
        has_any = true;
    }
    return has_any;
}

static bool remove_template_arguments(char *name)
{
    char *kept = name;
    const char *next = name;
    for (int depth = 0; *next; next++) {
        if (!depth && starts_with(next, "operator")) {
            size_t length = strlen("operator") + strspn(next + strlen("operator"), "<=>-");
            kept = (char *)memmove(kept, next, length) + length;
            next += length - 1;
        } else if (*next == '<' || (*next == '>' && depth)) {
            depth += *next == '<' ? 1 : -1;
        } else if (!depth && (next[0] != ' ' || next[1] != '<')) {
            *kept++ = *next;
        }
    }
    *kept = '\0';
    return kept != next;
}

/* As in the source: `name` for name[abi:cxx11], and `Stack::push` for Stack<int>::push. In a
 * symbol, a tag starts with B and template arguments with I. */
static bool matches_function(const char *pattern, const char *symbol)
{
    char name[MAX_DEMANGLED_BYTES];
    if (patterns_match_function(&(Patterns){&pattern, 1, 1}, symbol, 0))
        return true;
    if (strchr(pattern, '(') && strchr(symbol, 'B') && demangle(symbol, true, name) &&
        remove_abi_tags(name) && matches(pattern, name))
        return true;
    return strpbrk(symbol, "BI") && demangle(symbol, false, name) &&
           ((remove_abi_tags(name) && matches(pattern, name)) ||
            (remove_template_arguments(name) && matches(pattern, name)));
}

/* A compiler's clone, such as f.isra.0, is called instead of f. Its f.part.0 is called by f. */
static bool matches_symbol(const Selector *selector, const char *symbol)
{
    const char *name = selector->name;
    char original[MAX_DEMANGLED_BYTES];
    if (selector->is_identifier && !strstr(symbol, name))
        return false;
    if (matches_function(name, symbol))
        return true;
    const char *suffix = strpbrk(symbol, ".@");
    if (!suffix || suffix == symbol || strstr(suffix, ".part") || strstr(suffix, ".cold"))
        return false;
    snprintf(original, sizeof original, "%.*s", (int)(suffix - symbol), symbol);
    return matches_function(name, original);
}

SelectorSet selectors_of_symbol(const Selectors *selectors, SelectorSet among, const char *symbol)
{
    SelectorSet set = 0;
    EACH_SELECTOR (i, among)
        set |= matches_symbol(&selectors->items.items[i], symbol) ? selector_bit(i) : 0;
    return set;
}

/* A call would count twice if a pattern took stubs without saying so. */
SelectorSet selectors_of_stub(const Selectors *selectors, SelectorSet among, const char *import)
{
    SelectorSet set = 0;
    char name[MAX_DEMANGLED_BYTES];
    EACH_SELECTOR (i, among) {
        Selector plain = selectors->items.items[i];
        const char *suffix = strrchr(plain.name, '@');
        if (!suffix || strcmp(suffix, STUB_SUFFIX) != 0)
            continue;
        snprintf(name, sizeof name, "%.*s", (int)(suffix - plain.name), plain.name);
        plain.name = name;
        set |= matches_symbol(&plain, import) ? selector_bit(i) : 0;
    }
    return set;
}

static bool matches_end_of_path(const char *pattern, const char *path)
{
    while (starts_with(pattern, "./"))
        pattern += strlen("./");
    for (const char *rest = path;; rest++) {
        if (matches(pattern, rest))
            return true;
        if (!(rest = strchr(rest, '/')))
            return false;
    }
}

SelectorSet selectors_of_file(const Selectors *selectors, SelectorSet among, const char *path)
{
    SelectorSet set = 0;
    EACH_SELECTOR (i, among)
        set |= matches_end_of_path(selectors->items.items[i].name, path) ? selector_bit(i) : 0;
    return set;
}

SelectorSet selectors_of_line(const Selectors *selectors, SelectorSet among, uint32_t line)
{
    SelectorSet set = 0;
    EACH_SELECTOR (i, among) {
        const Selector *selector = &selectors->items.items[i];
        set |= line >= selector->first_line && line <= selector->last_line ? selector_bit(i) : 0;
    }
    return set;
}

SelectorSet selectors_of_unnamed(const Selectors *selectors, SelectorSet among)
{
    SelectorSet set = 0;
    EACH_SELECTOR (i, among) {
        const char *name = selectors->items.items[i].name;
        if (starts_with(name, "fn_") || !name[strspn(name, "*")])
            set |= selector_bit(i);
    }
    return set;
}

SelectorSet selectors_of_address(const Selectors *selectors, SelectorSet among, uint64_t address)
{
    SelectorSet set = 0;
    EACH_SELECTOR (i, among) {
        const char *name = selectors->items.items[i].name;
        set |=
            patterns_match_function(&(Patterns){&name, 1, 1}, NULL, address) ? selector_bit(i) : 0;
    }
    return set;
}
