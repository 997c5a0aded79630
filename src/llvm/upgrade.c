/* LLVM itself upgrades typed pointers, intrinsics and most attributes. What is left:
 *
 *     %struct.s* sret %0             byval, sret and inalloca need their type
 *     alias void ()* @f              so does an alias
 *     asm "", "=*m"(i32* %p)         and an operand in memory
 *     icmp ne (i8* @weak, i8* null)  most constant expressions are gone
 *     singlethread, x86_mmx          have other names
 *     inrange i32 0                  clang 4 to 18 wrote it thus, and it can go
 *
 * and the debug information, for which see upgrade_debug.c. */
#include "llvm/upgrade.h"

#include <ctype.h>
#include <string.h>

#include "base/prefixes.h"
#include "llvm/upgrade_debug.h"
#include "llvm/values.h"

/* Its address stands in for a constant that is only known when the program is linked. */
#define STAND_IN "@.hone.constant"

typedef struct {
    Buffer out;
    bool has_typed_pointers, needs_stand_in;
} Upgrade;

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || (character && strchr("_.$-%@!#", character));
}

/* The type of the parameter that has been written last, if it is a typed pointer: without "*". */
static Bytes last_pointee(const Buffer *out)
{
    size_t star = 0, start = out->size;
    int depth = 0;
    bool is_quoted = false;
    for (; start > 0 && out->data[start - 1] != '\n'; start--) {
        char character = (char)out->data[start - 1];
        is_quoted ^= character == '"';
        if (is_quoted || !character)
            continue;
        depth += !!strchr(")]}>", character) - !!strchr("([{<", character);
        if (depth < 0 || (depth == 0 && character == ','))
            break;
        if (depth == 0 && character == '*' && !star)
            star = start - 1;
    }
    return (Bytes){out->data + start, star ? star - start : 0};
}

static void write_pointee(Upgrade *self)
{
    Bytes type = last_pointee(&self->out);
    if (!type.size)
        return;
    size_t start = type.data - self->out.data;
    uint8_t *copy = buffer_extend(&self->out, type.size + 2);
    copy[0] = '(';
    memcpy(copy + 1, self->out.data + start, type.size);
    copy[type.size + 1] = ')';
}

/* If `word` starts a constant expression that is gone, writes its stand-in and returns its end. */
static const char *replace_expression(Upgrade *self, const char *word, size_t length)
{
    bool compares = spells_one_of(word, length, "icmp fcmp");
    bool casts = spells_one_of(word, length, "zext sext"),
         selects = spells_one_of(word, length, "select");
    if (!self->has_typed_pointers ||
        !(compares || casts || selects ||
          spells_one_of(word, length, "mul udiv sdiv urem srem shl lshr ashr and or")))
        return NULL;
    const char *open = word + length + strspn(word + length, " abcdefghijklmnopqrstuvwxyz");
    if (*open != '(' || memmem(word, open - word, " void", strlen(" void")))
        return NULL;
    const char *end = open, *type = open + 1;
    for (; *end != ')'; end = field_end(end + 1)) {
        if (!*end || *end == '\n')
            return NULL;
        type = selects && end != open ? end + 2 : type;
    }
    type = compares ? "i1" : casts ? (const char *)memrchr(word, ' ', end - word) + 1 : type;
    size_t size = strcspn(type, " )\n");
    bool is_integer = size > 1 && *type == 'i' && strspn(type + 1, "0123456789") == size - 1;
    self->needs_stand_in = true;
    write_chars(&self->out, is_integer ? "ptrtoint (i8* " STAND_IN " to " : STAND_IN);
    write_bytes(&self->out, type, is_integer ? size : 0);
    write_chars(&self->out, is_integer ? ")" : "");
    return end + 1;
}

/* `start` is the bracket or comma before it. */
static void write_memory_operand(Upgrade *self, const char *start, const char *end)
{
    const char *type_end = start + 1;
    while (type_end < end && !starts_with(type_end, "* "))
        type_end = strchr("([{<", *type_end) ? field_end(type_end + 1) : skip_character(type_end);
    bool lacks_type = type_end < end && !memmem(start, end - start, "elementtype(", 12);
    type_end = lacks_type ? type_end + 1 : end;
    write_bytes(&self->out, start, type_end - start);
    if (lacks_type) {
        write_chars(&self->out, " elementtype");
        write_pointee(self);
    }
    write_bytes(&self->out, type_end, end - type_end);
}

/* `text` follows the word "asm". Each constraint has an operand, but for results and clobbers. */
static const char *upgrade_assembly(Upgrade *self, const char *text)
{
    const char *constraint = field_end(text);
    const char *next = starts_with(constraint, ", \"") ? skip_character(constraint + 2) : "";
    if (*next != '(')
        return text;
    write_bytes(&self->out, text, next - text);
    const char *last = next - 1;
    for (constraint += 2; constraint < last && (*next == '(' || *next == ',');
         constraint += strcspn(constraint, ",\"")) {
        bool is_indirect = *++constraint == '*' || starts_with(constraint, "=*");
        if (*constraint == '=' && !is_indirect)
            continue;
        const char *end = field_end(next + 1);
        if (is_indirect)
            write_memory_operand(self, next, end);
        else
            write_bytes(&self->out, next, end - next);
        next = end;
    }
    return next;
}

static const char *upgrade_word(Upgrade *self, const char *word)
{
    size_t length = 0;
    while (is_word_character(word[length]))
        length++;
    const char *after = word + length;
    if (!islower((unsigned char)*word) || *after == ':') {
        write_bytes(&self->out, word, length);
        return after;
    }
    const char *end = replace_expression(self, word, length);
    if (end)
        return end;
    if (spells_one_of(word, length, "singlethread"))
        write_chars(&self->out, "syncscope(\"singlethread\")");
    else if (spells_one_of(word, length, "x86_mmx"))
        write_chars(&self->out, "<1 x i64>");
    else if (!spells_one_of(word, length, "inrange") || *after == '(')
        write_bytes(&self->out, word, length);
    if (spells_one_of(word, length, "byval sret inalloca") && *after != '(')
        write_pointee(self);
    if (spells_one_of(word, length, "alias") && self->has_typed_pointers &&
        *field_end(after) != ',')
        write_chars(&self->out, " i8,");
    return spells_one_of(word, length, "asm") ? upgrade_assembly(self, after) : after;
}

const char *upgrade_text(const char *text, Arena *arena)
{
    text = upgrade_debug_information(text, arena);
    Upgrade self = {.has_typed_pointers = strstr(text, "* ")};
    while (*text) {
        if (is_word_character(*text)) {
            text = upgrade_word(&self, text);
            continue;
        }
        const char *end = *text == ';' ? strchrnul(text, '\n') : skip_character(text);
        write_bytes(&self.out, text, end - text);
        text = end;
    }
    if (self.needs_stand_in)
        write_chars(&self.out, "\n" STAND_IN " = extern_weak global i8\n");
    write_byte(&self.out, 0);
    return (const char *)buffer_finish(&self.out, arena).data;
}
