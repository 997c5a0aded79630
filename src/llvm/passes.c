/* passes.c - runs a pipeline as `opt -passes` would, and compares the functions' sizes. */
#include <string.h>

#include "base/hash.h"
#include "llvm/unit.h"

enum { BEFORE, AFTER };

typedef struct {
    VEC(PassChange) functions;
    IndexMap by_name;
    uint32_t optnone_count; /* before */
} Census;

static PassChange *census_entry(Census *census, const char *name, Arena *arena)
{
    uint64_t hash = hash_text(name);
    if (map_get(&census->by_name, hash) == NO_INDEX) {
        map_put(arena, &census->by_name, hash, census->functions.count);
        vec_push(arena, &census->functions, (PassChange){.name = name});
    }
    return &census->functions.items[map_get(&census->by_name, hash)];
}

static void take_census(Unit *unit, Census *census, int side)
{
    Definitions definitions = list_definitions(unit);
    VEC_EACH (definition, &definitions) {
        if (!definition->is_wanted)
            continue;
        PassChange *entry = census_entry(census, definition->name, &unit->arena);
        census->optnone_count +=
            side == BEFORE &&
            function_attribute(definition->value, IR_AttributeFunctionIndex, "optnone");
        EACH_BLOCK (block, definition->value) {
            entry->blocks[side]++;
            EACH_INSTRUCTION (instruction, block)
                entry->instructions[side] += !is_marker(instruction);
        }
    }
}

/* Without one, as for a triple that LLVM does not know, passes assume a plain processor. */
static IrMachine target_machine(IrModule module)
{
    const char *triple = llvm.GetTarget(module);
    IrTarget target;
    char *message;
    register_llvm_targets();
    if (!*triple || llvm.GetTargetFromTriple(triple, &target, &message))
        return NULL;
    IrMachine machine = llvm.CreateTargetMachine(target, triple, "", "", IR_CodeGenLevelDefault,
                                                 IR_RelocDefault, IR_CodeModelDefault);
    if (machine && !*llvm.GetDataLayoutStr(module))
        llvm.SetModuleDataLayout(module, llvm.CreateTargetDataLayout(machine));
    return machine;
}

static void tell_of_optnone(Unit *unit, const Census *census)
{
    if (census->optnone_count)
        add_notice(unit, arena_printf(&unit->arena,
                                      "passes leave functions alone that are marked optnone, here "
                                      "%u of %u (compile with -Xclang -disable-O0-optnone)",
                                      census->optnone_count, census->functions.count));
}

bool run_passes(Unit *unit, Error *err)
{
    const char *passes = unit->options->passes;
    Yield *yield = unit->yield;
    Census census = {0};
    yield->step = arena_printf(&yield->arena, "running the passes '%.200s'", passes);
    take_census(unit, &census, BEFORE);
    tell_of_optnone(unit, &census);
    IrError error = llvm.RunPasses(unit->module, passes, target_machine(unit->module),
                                   llvm.CreatePassBuilderOptions());
    if (error) {
        const char *message = llvm.GetErrorMessage(error);
        return error_set(err, "--passes '%.200s': %.*s", passes, (int)strcspn(message, "\n"),
                         message);
    }
    take_census(unit, &census, AFTER);
    VEC_EACH (entry, &census.functions)
        if (entry->blocks[BEFORE] != entry->blocks[AFTER] ||
            entry->instructions[BEFORE] != entry->instructions[AFTER])
            vec_push(&yield->arena, &yield->changes, *entry);
    return true;
}
