/* lifted.h - assembles a function `f`, links it alone, and lifts it. */
#pragma once

#include <stdio.h>

#include "code/lift.h"
#include "specimen.h"

#define AS_LIBRARY "-shared -z relro"
#define AT_FIXED_ADDRESS "-e f"

typedef struct {
    Specimen specimen;
    Program program;
    Function function;
    Reason reason;
} Lifted;

/* `body` is the code of `f`. In `rest`, FUNC and END enclose other functions. */
static inline void lifted_open(Lifted *lifted, const char *link, const char *body, const char *rest)
{
    FILE *source = fopen("f.s", "w");
    assert_non_null(source);
    fprintf(source,
            ".macro FUNC name\n .p2align 4\n .type \\name, @function\n\\name: .cfi_startproc\n"
            ".endm\n.macro END\n .cfi_endproc\n.endm\n.globl f\nFUNC f\n%s\nEND\n%s\n",
            body, rest);
    assert_int_equal(fclose(source), 0);
    specimen_run("as f.s -o f.o && ld --eh-frame-hdr %s f.o -o f", link);

    Error err;
    Specimen *specimen = &lifted->specimen;
    Program *program = &lifted->program;
    specimen_open(specimen, "f");
    expect(program_survey(program, &specimen->module, &err), "%s", err.message);
    const Region *entry = program_entry_at(program, specimen_function(specimen, "f"));
    expect(entry, "%s", body);
    lifted->reason =
        lift_function(program, entry, &program->decoders[0], &specimen->arena, &lifted->function);
}

static inline void lifted_close(Lifted *lifted)
{
    program_free(&lifted->program);
    specimen_close(&lifted->specimen);
}
