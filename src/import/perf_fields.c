#include "import/perf_fields.h"

#include <string.h>

#include "base/prefixes.h"
#include "import/lines.h"

/* Widths include the blanks in front. An address has one more after another field. */
enum { ADDRESS_DIGITS = 16, ADDRESS_WIDTH = 17, PERIOD_WIDTH = 10, MIN_BARE_ADDRESS_DIGITS = 5 };

typedef struct {
    char *start, *end;
    size_t blanks; /* in front */
} Word;

static Word word_after(char *text)
{
    char *start = past_blanks(text), *end = start;
    while ((uint8_t)*end > ' ' || (*end && !is_blank(*end)))
        end++;
    return (Word){start, end, (size_t)(start - text)};
}

static size_t word_length(Word word)
{
    return (size_t)(word.end - word.start);
}

static bool is_hex_word(Word word, uint64_t *number)
{
    return scan_hex(&word.start, number) && word.start == word.end;
}

static bool is_address_column(Word word, uint64_t *address)
{
    return (word.blanks + word_length(word) >= ADDRESS_WIDTH ||
            word_length(word) == ADDRESS_DIGITS) &&
           is_hex_word(word, address);
}

bool starts_with_address(char *text)
{
    uint64_t address;
    return is_address_column(word_after(text), &address);
}

bool is_indented_frame(char *text)
{
    if (*text == '\t')
        return true;
    Word word = word_after(text);
    uint64_t address;
    return word.blanks + word_length(word) > ADDRESS_WIDTH + 1 && is_hex_word(word, &address) &&
           !strstr(word.end, " 0x");
}

/* A C++ symbol can have parentheses too, but not these. */
static bool starts_with_file(const char *text)
{
    return text[0] == '(' && (text[1] == '/' || text[1] == '[');
}

/* Moves to the parenthesis before a branch's file. Newer versions of perf put a blank there. */
static bool reach_branch_file(char **text)
{
    *text += **text == ' ' && starts_with_file(*text + 1);
    return **text == '(';
}

static bool is_numeric_branch(char *text)
{
    uint64_t address;
    return *text == '0' && scan_text(&text, "0x") && scan_hex(&text, &address) &&
           (*text == '/' || reach_branch_file(&text));
}

/* Of a branch: whether it was predicted, in a transaction, and aborted. */
static bool has_branch_flags(const char *text)
{
    for (; (text = strchr(text, '/')); text++)
        if ((text[1] == '-' || text[1] == 'X') && text[2] == '/' &&
            (text[3] == '-' || text[3] == 'A') && text[4] == '/')
            return true;
    return false;
}

/* Cuts "+0xNUMBER" from the end of the text. */
static bool cut_offset(char *start, char **end, uint64_t *offset)
{
    char *plus = memrchr(start, '+', (size_t)(*end - start)), *digits = plus;
    if (!plus || !scan_text(&digits, "+0x") || !scan_hex(&digits, offset) || digits != *end)
        return false;
    *end = plus;
    return true;
}

static void set_symbol(PerfPlace *place, char *start, char *end)
{
    place->has_offset = cut_offset(start, &end, &place->offset);
    if (end > start && *start != '[')
        place->symbol = hash_name(start, (size_t)(end - start));
}

/* Reads "(FILE)", which may hold parentheses and end with the field dsoff. */
static bool scan_file(char **text, PerfPlace *place)
{
    char *start = *text + 1, *end = start;
    for (int depth = 1; *(end += strcspn(end, "()")) && (depth += *end == '(' ? 1 : -1);)
        end++;
    if (!*end && !(end = strrchr(start, ')')))
        return false;
    *text = end + 1;
    place->has_file_offset = *start == '/' && cut_offset(start, &end, &place->file_offset);
    place->is_inlined = starts_with(start, "inlined)");
    if (!place->is_inlined)
        place->file = (Slice){start, (size_t)(end - start)};
    return true;
}

static char *find_file(char *text)
{
    for (char *open = text; (open = strchr(open, '(')); open++)
        if (open > text && is_blank(open[-1]) &&
            (starts_with_file(open) || starts_with(open, "(inlined)")))
            return open;
    return NULL;
}

static char *find_numeric_branches(char *text)
{
    for (; (text = strstr(text, " 0x")); text++)
        if (is_numeric_branch(text + 1))
            return text;
    return NULL;
}

/* With neither a file nor numeric branches after it, a symbol ends with its offset. */
static char *find_symbol_end(char *text)
{
    char *offset = strstr(text, "+0x");
    return offset ? word_after(offset).end : text + strlen(text);
}

/* Reads what follows an address. Returns where branches start, or NULL. */
static char *scan_symbol_and_file(char *text, PerfPlace *place, bool *is_malformed)
{
    if (!*text)
        return NULL;
    char *file = find_file(text), *rest = file ? file : find_numeric_branches(text);
    if (!rest && has_branch_flags(text))
        return text; /* perf puts nothing between a symbol and the first branch's */
    char *start = past_blanks(text), *end = rest ? rest : find_symbol_end(start);
    while (end > start && is_blank(end[-1]))
        end--;
    set_symbol(place, start, MAX(start, end));
    *is_malformed = file && !scan_file(&rest, place);
    if (!file || *is_malformed)
        return file ? NULL : rest;
    char *numeric = *rest ? find_numeric_branches(rest) : NULL;
    return numeric ? numeric : has_branch_flags(rest) ? rest : NULL;
}

bool split_perf_frame(char *text, PerfPlace *place)
{
    Word word = word_after(text);
    bool is_malformed = false;
    *place = (PerfPlace){.has_address = true};
    if (!is_hex_word(word, &place->address))
        return false;
    scan_symbol_and_file(word.end, place, &is_malformed);
    return !is_malformed;
}

static bool is_time(Word word)
{
    uint64_t ignored;
    return scan_decimal(&word.start, &ignored) && scan_text(&word.start, ".") &&
           scan_decimal(&word.start, &ignored) && word.start + 1 == word.end;
}

bool scan_task(char **text, uint32_t *task)
{
    uint64_t number = 0;
    bool ok = scan_text(text, "-1") || (scan_decimal(text, &number) && number <= INT32_MAX);
    *task = (uint32_t)number;
    return ok;
}

static bool take_task(PerfFields *fields, Word word)
{
    uint32_t first, second = 0;
    if (!scan_task(&word.start, &first))
        return false;
    bool has_both = scan_text(&word.start, "/");
    if ((has_both && !scan_task(&word.start, &second)) || word.start != word.end)
        return false;
    fields->has_task = true;
    fields->process = has_both ? first : 0;
    fields->thread = has_both ? second : first;
    fields->event = (Slice){0}; /* that was part of the command */
    return true;
}

/* A field that comes before the address. A later word overrules one that only looked like it. */
static bool take_leading_field(PerfFields *fields, Word word)
{
    if (fields->has_time && fields->event.start)
        return false;
    if (word.end[-1] == ':') {
        bool is_first_time = !fields->has_time && is_time(word);
        fields->has_time |= is_first_time;
        fields->has_period &= !is_first_time;
        fields->event = is_first_time ? (Slice){0} : (Slice){word.start, word_length(word) - 1};
        return true;
    }
    char *digits = word.start;
    uint64_t number;
    if ((fields->has_time || word.blanks + word_length(word) >= PERIOD_WIDTH) &&
        scan_decimal(&digits, &number) && digits == word.end) {
        fields->period = number;
        return fields->has_period = true;
    }
    return !fields->has_time && (take_task(fields, word) || *word.start == '[');
}

/* With no symbol to part them, the first of the branches by symbol follows an address at once. */
static char *find_joined_address(char *text, uint64_t *address)
{
    for (Word word = word_after(text); *word.start; word = word_after(word.end)) {
        size_t width = ADDRESS_WIDTH + (word.start != text + word.blanks);
        size_t digits = width - word.blanks;
        if (word.blanks >= width || digits > ADDRESS_DIGITS || word_length(word) <= digits)
            continue;
        char copy[ADDRESS_DIGITS + 1] = {0};
        memcpy(copy, word.start, digits);
        if (is_hex_word((Word){copy, copy + digits, 0}, address))
            return word.start + digits;
    }
    return NULL;
}

/* For text whose columns are lost: an address follows the event, or starts the line. */
static char *find_bare_address(char *text, PerfFields *fields)
{
    Slice event = fields->event;
    Word word = word_after(event.start ? text + (event.start - text) + event.length + 1 : text);
    char *next = past_blanks(word.end);
    if (word_length(word) < MIN_BARE_ADDRESS_DIGITS ||
        (!event.start && (fields->has_time || (*next && next != fields->branches &&
                                               !strstr(next, "+0x") && !find_file(word.end)))))
        return NULL;
    return is_hex_word(word, &fields->place.address) ? word.end : NULL;
}

PerfFields split_perf_line(char *text)
{
    PerfFields fields = {0};
    char *after_address = NULL, *after_fields = text;
    for (Word word = word_after(text); *word.start; word = word_after(word.end)) {
        uint64_t address;
        if (*word.start == 'P' && scan_text(&word.start, "PERF_RECORD_"))
            return (PerfFields){.record = word.start};
        if (is_numeric_branch(word.start)) {
            fields.branches = word.start;
            break;
        }
        if (is_address_column(word, &address)) { /* the last one: a data address comes first */
            fields.place.address = address;
            after_address = word.end;
        } else if (!after_address) {
            fields.has_stray_end = !take_leading_field(&fields, word);
            after_fields = fields.has_stray_end ? after_fields : word.end;
        }
    }
    bool has_symbolic_branches = !after_address && !fields.branches && has_branch_flags(text);
    if (!after_address)
        after_address = has_symbolic_branches ? find_joined_address(text, &fields.place.address)
                                              : find_bare_address(text, &fields);
    if (after_address) {
        fields.has_stray_end = false;
        fields.branches = scan_symbol_and_file(after_address, &fields.place, &fields.has_stray_end);
        fields.place.has_address = !fields.has_stray_end;
    } else if (has_symbolic_branches) {
        fields.branches = fields.has_time || fields.has_task ? after_fields : text;
    }
    return fields;
}

bool is_source_line(const char *text)
{
    if (*text == '|')
        return true;
    if (strspn(text, " ") != 2)
        return false;
    const char *colon = strrchr(text, ':');
    return colon ? colon[1] == '?' || (colon[1] >= '0' && colon[1] <= '9')
                 : strchr(text, '[') != NULL;
}

bool is_trailing_fields(char *text)
{
    text = past_blanks(text);
    const char *const labels[] = {"ABI:", "ilen: ", "insn: ", "IPC: "};
    for (size_t i = 0; i < COUNT(labels); i++)
        if (scan_text(&text, labels[i]))
            return true;
    return false;
}

bool has_next_branch(char *text)
{
    text = past_blanks(text);
    return *text == '0' || (*text && (word_after(text).end[-1] != ':' || has_branch_flags(text)));
}

/* A symbol ends with its offset, or is "[unknown]". */
static bool scan_branch_symbol(char **text, PerfPlace *place)
{
    for (char *mark = *text; (mark = strpbrk(mark, "+]")); mark++) {
        char *end = mark;
        uint64_t offset;
        if ((scan_text(&end, "]") || (scan_text(&end, "+0x") && scan_hex(&end, &offset))) &&
            (*end == '/' || starts_with_file(end + (*end == ' ')))) {
            set_symbol(place, *text, end);
            *text = end;
            return true;
        }
    }
    return false;
}

static bool scan_branch_end(char **text, PerfPlace *place)
{
    *place = (PerfPlace){.has_address = (*text)[0] == '0' && (*text)[1] == 'x'};
    *text += place->has_address ? 2 : 0;
    return (place->has_address ? scan_hex(text, &place->address)
                               : scan_branch_symbol(text, place)) &&
           (!reach_branch_file(text) || scan_file(text, place));
}

bool scan_branch(char **text, PerfPlace *from, PerfPlace *to)
{
    *text = past_blanks(*text);
    if (!scan_branch_end(text, from) || *(*text)++ != '/' || !scan_branch_end(text, to) ||
        **text != '/')
        return false;
    *text = word_after(*text).end;
    return true;
}
