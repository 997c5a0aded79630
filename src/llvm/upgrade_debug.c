/* Types and variables changed in many ways, and no analysis needs them: they become empty nodes.
 * Files, scopes and locations still read as they did. Units and functions are written anew, because
 * the links between them have turned round. A unit used to list its functions, and in 3.7 a
 * function's node named the function. */
#include "llvm/upgrade_debug.h"

#include <string.h>
#include <xxhash.h>

#include "base/map.h"
#include "base/prefixes.h"
#include "llvm/texts.h"

typedef struct {
    Buffer out;
    Arena *arena;
    uint32_t unit;        /* the first one's number */
    IndexMap subprograms; /* their numbers, by the names of functions */
} Rewriter;

const char *skip_character(const char *text)
{
    if (*text != '"')
        return text + 1;
    text += 1 + strcspn(text + 1, "\"\n");
    return text + (*text == '"');
}

const char *field_end(const char *text)
{
    for (int depth = 0; *text && *text != '\n'; text = skip_character(text)) {
        depth += !!strchr("([{<", *text) - !!strchr(")]}>", *text);
        if (depth < 0 || (depth == 0 && *text == ','))
            break;
    }
    return text;
}

static const char *find_in_line(const char *line, const char *text)
{
    return memmem(line, strcspn(line, "\n"), text, strlen(text));
}

/* The kind of node that a line defines, such as "Subprogram(...", or "". */
static const char *node_kind(const char *line)
{
    const char *node = *line == '!' ? line + strcspn(line, "=\n") : "";
    node += strspn(node, "= ");
    node += starts_with(node, "distinct ") ? strlen("distinct ") : 0;
    return starts_with(node, "!DI") && node[strcspn(node, "(\n")] == '(' ? node + strlen("!DI")
                                                                         : "";
}

/* `name` has its colon. Returns the field from its name on, or NULL. */
static const char *find_field(const char *node, const char *name)
{
    for (const char *field = strchr(node, '('); *field == '(' || *field == ',';
         field = field_end(field)) {
        field += 1 + strspn(field + 1, " ");
        if (starts_with(field, name))
            return field;
    }
    return NULL;
}

static uint64_t function_key(const char *text)
{
    const char *name = text + strcspn(text, "@\n");
    size_t length = starts_with(name, "@\"") ? (size_t)(skip_character(name + 1) - name)
                                             : strcspn(name, " ,()\n");
    return XXH3_64bits(name, length);
}

/* Finds the links, and returns whether any node is of the old kind. */
static bool survey(Rewriter *self, const char *text)
{
    bool is_old = false;
    for (const char *line = text; *line; line = next_line(line)) {
        const char *node = node_kind(line);
        uint32_t number = *node ? (uint32_t)strtoul(line + 1, NULL, 10) : NO_INDEX;
        if (starts_with(node, "CompileUnit(")) {
            self->unit = MIN(self->unit, number);
            is_old |= find_field(node, "subprograms:") != NULL;
        } else if (starts_with(node, "Subprogram(")) {
            const char *function = find_field(node, "function:");
            is_old |= function || find_field(node, "variables:");
            if (function && number != NO_INDEX)
                map_put(self->arena, &self->subprograms, function_key(function), number);
        } else if (starts_with(node, "GlobalVariable(")) {
            is_old |= find_field(node, "variable:") != NULL;
        }
    }
    return is_old && self->unit != NO_INDEX;
}

static void copy_field(Rewriter *self, const char *node, const char *name)
{
    const char *field = find_field(node, name);
    if (!field)
        return;
    write_chars(&self->out, ", ");
    write_bytes(&self->out, field, field_end(field) - field);
}

static void write_node(Rewriter *self, const char *line, const char *node)
{
    write_bytes(&self->out, line, strcspn(line, "="));
    if (starts_with(node, "CompileUnit(")) {
        write_chars(&self->out, "= distinct !DICompileUnit(emissionKind: LineTablesOnly");
        copy_field(self, node, "language:");
    } else if (starts_with(node, "Subprogram(") && !find_field(node, "isDefinition: false")) {
        write_chars(&self->out,
                    arena_printf(self->arena,
                                 "= distinct !DISubprogram(spFlags: DISPFlagDefinition, "
                                 "unit: !%u, type: !DISubroutineType(types: !{})",
                                 self->unit));
        copy_field(self, node, "name:");
        copy_field(self, node, "linkageName:");
        copy_field(self, node, "line:");
    } else {
        write_chars(&self->out, "= !{}");
        return;
    }
    copy_field(self, node, "file:");
    write_chars(&self->out, ")");
}

static void write_line(Rewriter *self, const char *line)
{
    const char *node = node_kind(line), *end = strchrnul(line, '\n');
    if (*node && !starts_with(node, "Location(") && !starts_with(node, "File(") &&
        !starts_with(node, "LexicalBlock")) {
        write_node(self, line, node);
        return;
    }
    if (find_in_line(line, "call void @llvm.dbg."))
        return;
    const char *brace = starts_with(line, "define ") ? memrchr(line, '{', end - line) : NULL;
    uint32_t subprogram = brace ? map_get(&self->subprograms, function_key(line)) : NO_INDEX;
    write_bytes(&self->out, line, (subprogram == NO_INDEX ? end : brace) - line);
    if (subprogram != NO_INDEX)
        write_chars(&self->out, arena_printf(self->arena, "!dbg !%u {", subprogram));
}

const char *upgrade_debug_information(const char *text, Arena *arena)
{
    Rewriter self = {.arena = arena, .unit = NO_INDEX};
    if (!survey(&self, text))
        return text;
    for (const char *line = text; *line; line = next_line(line)) {
        write_line(&self, line);
        write_byte(&self.out, '\n');
    }
    write_byte(&self.out, 0);
    return (const char *)buffer_finish(&self.out, arena).data;
}
