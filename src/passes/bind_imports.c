/* bind_imports.c - behind a guard, a hot call through a slot goes straight to the callee's copy.
 * That skips the stub and the patch at the callee's entry. */
#include "passes/import_guards.h"

static void bind_imports(PassRun *run)
{
    ImportCallVec calls = find_import_calls(run);
    VEC_EACH (call, &calls) {
        BlockId bound = guard_import_call(run->function, call, CELL_FUNCTION);
        pass_changed(run, function_block(run->function, bound)->count);
    }
}

const Pass BIND_IMPORTS = {"bind-imports", "calls a hot import's copy directly; only in a process",
                           0, 0, bind_imports};
