/* Moves the function `through` of real programs with an overlay that is made by hand. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "elf/notes.h"
#include "install/file.h"
#include "specimen.h"

#define THROUGH " -O2 -w \"$SOURCES/through.c\" "
#define CALLER " -O2 -w -D_GNU_SOURCE \"$SOURCES/calls_through.c\" "
#define PROGRAM THROUGH CALLER "-rdynamic -o program"
#define LIBRARY THROUGH "-shared -fPIC -o library.so"

enum {
    ORIGINAL_RESULT = 1,
    COPY_RESULT = 42,
    STATE_BYTES = 3 * PAGE_BYTES,
    COLD_OFFSET = 32,
    JUMP_OPCODE = 0xe9,
};

static void write_relative(Buffer *code, uint64_t start, const char *opcode, uint64_t target)
{
    write_bytes(code, opcode, strlen(opcode));
    write_unsigned(code, target - (start + code->size + sizeof(int32_t)), sizeof(int32_t));
}

/* Returns callback() + ++state + data. The cold part is a return that nothing reaches. */
static Bytes copy_code(Overlay *overlay)
{
    uint64_t start = overlay->text.address, counter = overlay->state.end - sizeof(int32_t);
    Buffer code = {0};
    write_bytes(&code, "\x50\x90\xff\xd7", 4);                       /* push rax; nop; call rdi */
    write_relative(&code, start, "\xff\x05", counter);               /* inc */
    write_relative(&code, start, "\x03\x05", counter);               /* add to eax */
    write_relative(&code, start, "\x03\x05", overlay->data.address); /* add to eax */
    write_bytes(&code, "\x59\xc3", 2);                               /* pop rcx; ret */
    write_padding(&code, COLD_OFFSET, 0xcc);
    write_byte(&code, 0xc3);
    return buffer_finish(&code, &overlay->arena);
}

static void describe_frames(Specimen *specimen, Overlay *overlay)
{
    FrameRow pushed = FRAME_AT_ENTRY;
    pushed.cfa_offset += FRAME_SLOT_BYTES;
    Buffer changes = {0};
    frame_write_change(&changes, &specimen->module, 1, &FRAME_AT_ENTRY, &pushed);
    FrameDescription fragment = {
        .range = {overlay->text.address, overlay->text.address + COLD_OFFSET},
        .instructions = buffer_finish(&changes, &overlay->arena)};
    Error err;
    expect(frames_build(&specimen->module, &specimen->unwind, &fragment, 1,
                        overlay->data.address + overlay->data.bytes.size, &overlay->arena,
                        &overlay->frames, &err),
           "%s", err.message);
}

static Overlay move_function(Specimen *specimen, uint64_t origin, const char *name)
{
    static const int32_t data = COPY_RESULT - 1;
    uint64_t state = align_up(specimen->module.image.end, PAGE_BYTES), text = state + STATE_BYTES;
    Overlay overlay = {.purpose = OVERLAY_INSTRUMENTED,
                       .state = {state, text},
                       .text.address = text,
                       .data = {text + PAGE_BYTES, {(const uint8_t *)&data, sizeof data}}};
    overlay.text.bytes = copy_code(&overlay);
    describe_frames(specimen, &overlay);

    Patch jump = {origin, MAX_PATCH_BYTES, {JUMP_OPCODE}};
    uint32_t distance = (uint32_t)(text - (origin + MAX_PATCH_BYTES));
    memcpy(jump.bytes + 1, &distance, sizeof distance);
    Arena *arena = &overlay.arena;
    vec_push(arena, &overlay.patches, jump);
    vec_push(arena, &overlay.symbols, (OverlaySymbol){text, COLD_OFFSET, origin, name, false});
    vec_push(arena, &overlay.symbols, (OverlaySymbol){text + COLD_OFFSET, 1, origin, name, true});
    VEC_EACH (probe, &specimen->module.probes)
        if (*probe - origin < COLD_OFFSET)
            vec_push(arena, &overlay.probes, (ProbeCopy){*probe, text + 1});
    return overlay;
}

static uint64_t address_of_through(const char *path)
{
    return specimen_number("nm %s | awk '$3 == \"through\" { print \"0x\" $1 }'", path);
}

static void rewrite_at(const char *input, uint64_t origin, const char *name, const char *output)
{
    Specimen specimen;
    specimen_open(&specimen, input);
    Overlay overlay = move_function(&specimen, origin, name);
    specimen_install(&specimen.module, &overlay, output);
    specimen_close(&specimen);
}

static void rewrite(const char *input, const char *output)
{
    rewrite_at(input, address_of_through(input), "through", output);
}

/* As sstrip does. */
static void remove_section_headers(const char *input, const char *output)
{
    Specimen specimen;
    specimen_open(&specimen, input);
    const Module *module = &specimen.module;
    Elf64_Ehdr header = *module->header;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    size_t size = vec_last(&module->loads).p_offset + vec_last(&module->loads).p_filesz;
    FILE *file = fopen(output, "wb");
    expect(file && fwrite(&header, sizeof header, 1, file) == 1 &&
               fwrite(module->file.data + sizeof header, size - sizeof header, 1, file) == 1 &&
               fclose(file) == 0,
           "%s", output);
    specimen_close(&specimen);
    specimen_run("chmod +x %s", output);
}

static void expect_same_segment(const Module *before, const Module *after, uint32_t type)
{
    const Elf64_Phdr *old = module_segment(before, type), *new = module_segment(after, type);
    expect(!old == !new, "segment %x of %s", type, after->path);
    if (!old || !new)
        return;
    assert_int_equal(old->p_flags, new->p_flags);
    assert_int_equal(old->p_memsz, new->p_memsz);
    if (type == PT_GNU_PROPERTY)
        assert_memory_equal(module_segment_bytes(before, old).data,
                            module_segment_bytes(after, new).data, old->p_filesz);
    else
        assert_int_equal(old->p_vaddr, new->p_vaddr);
}

static void expect_well_formed(const char *input, const char *output)
{
    Specimen before, after;
    specimen_open(&before, input);
    specimen_open(&after, output);
    assert_true(after.module.made_by_hone);
    assert_int_equal(after.module.header->e_phoff, sizeof(Elf64_Ehdr));
    assert_int_equal(after.unwind.entries.count, before.unwind.entries.count + 1);
    VEC_EACH (load, &after.module.loads)
        assert_false((load->p_flags & PF_W) && (load->p_flags & PF_X));
    static const uint32_t marks[] = {PT_GNU_STACK, PT_GNU_RELRO, PT_GNU_PROPERTY, PT_TLS};
    for (size_t i = 0; i < COUNT(marks); i++)
        expect_same_segment(&before.module, &after.module, marks[i]);
    size_t tables = 2 * (before.unwind.frames.end - before.unwind.frames.start);
    assert_in_range(after.module.file.size, 0, before.module.file.size + tables + 16 * PAGE_BYTES);
    specimen_close(&before);
    specimen_close(&after);
    specimen_run("test -z \"$(readelf -aW %s 2>&1 >/dev/null)\"", output);
}

static void expect_result(const char *command, int result, const char *context)
{
    specimen_run("%s >actual; test $? = %d && diff expected actual # %s", command, result, context);
}

/* Tries the file as it is, stripped, and without section headers. `command` runs "new". */
static void expect_moved(const char *input, const char *command, const char *context)
{
    specimen_run("cp %s new; %s >expected; test $? = %d", input, command, ORIGINAL_RESULT);
    specimen_run("strip %s -o stripped", input);
    remove_section_headers("stripped", "bare");
    const char *const forms[] = {input, "stripped", "bare"};
    for (size_t i = 0; i < COUNT(forms); i++) {
        rewrite_at(forms[i], address_of_through(input), "through", "new");
        expect_well_formed(forms[i], "new");
        expect_result(command, COPY_RESULT, context);
        specimen_run("test -z \"$(strip new 2>&1 || echo failed)\" # %s: %s", forms[i], context);
        expect_result(command, COPY_RESULT, context);
    }
}

static void programs_run_the_copy_before_and_after_strip(void **state)
{
    (void)state;
    static const char *const compilers[] = {
        "gcc -fcf-protection -Wl,-z,ibt,-z,shstk,-z,now",
        "gcc -fno-pie -no-pie -Wl,-z,noseparate-code,--build-id=none",
        "gcc -Wl,-z,max-page-size=0x200000,-z,noseparate-code,--hash-style=sysv",
        "gcc -g -Wl,--emit-relocs,-z,pack-relative-relocs",
        "gcc -fuse-ld=gold",
        "clang -fuse-ld=lld",
        "clang -fuse-ld=lld -fno-pie -no-pie",
        "musl-gcc",
    };
    for (size_t i = 0; i < COUNT(compilers); i++) {
        specimen_run("%s" PROGRAM, compilers[i]);
        expect_moved("program", "./new", compilers[i]);
        specimen_run("grep -q 'called from through' actual && grep -q 'original 1' actual");
    }
}

static void static_programs_unwind_through_the_copy(void **state)
{
    (void)state;
    static const char *const compilers[] = {
        "gcc -static", /* has no PT_GNU_EH_FRAME, and registers its old frames */
        "gcc -static -Wl,-z,max-page-size=0x200000,-z,noseparate-code",
        "gcc -static-pie",
        "clang -static -fuse-ld=lld",
        "musl-gcc -static",
    };
    for (size_t i = 0; i < COUNT(compilers); i++) {
        specimen_run("%s" THROUGH CALLER "-o program 2>/dev/null", compilers[i]);
        expect_moved("program", "./new", compilers[i]);
    }
}

static void libraries_run_the_copy_before_and_after_strip(void **state)
{
    (void)state;
    static const struct {
        const char *compiler, *flags;
    } cases[] = {
        {"gcc", "-Wl,--default-symver"},
        {"gcc", "-nostdlib"}, /* too few tables to make room for the program headers */
        {"gcc", "-nostdlib -Wl,-z,noseparate-code,--hash-style=sysv"},
        {"clang", "-fuse-ld=lld"},
        {"musl-gcc", ""},
        {"musl-gcc", "-nostdlib"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        specimen_run("%s %s -Wl,-soname,new" LIBRARY, cases[i].compiler, cases[i].flags);
        specimen_run("%s" CALLER "library.so -o program", cases[i].compiler);
        expect_moved("library.so", "LD_LIBRARY_PATH=. ./program", cases[i].flags);
        specimen_run("grep -q 'called from through' actual && grep -q 'original 1' actual");
    }
}

static void linkers_accept_a_library_with_aliases(void **state)
{
    (void)state;
    specimen_run("gcc -Wl,--default-symver,-soname,new" LIBRARY);
    specimen_run("gcc" CALLER "library.so -o program && cp library.so new");
    specimen_run("LD_LIBRARY_PATH=. ./program >expected; test -s expected");
    rewrite("library.so", "new");
    static const char *const linkers[] = {"bfd", "gold", "lld"};
    for (size_t i = 0; i < COUNT(linkers); i++) {
        specimen_run("gcc -fuse-ld=%s -Wl,--fatal-warnings" CALLER "./new -o program", linkers[i]);
        expect_result("LD_LIBRARY_PATH=. ./program", COPY_RESULT, linkers[i]);
    }
}

static void an_empty_overlay_gives_a_marked_copy(void **state)
{
    (void)state;
    static const char *const compilers[] = {"gcc", "musl-gcc -static"};
    for (size_t i = 0; i < COUNT(compilers); i++) {
        specimen_run("%s" PROGRAM " && ! ./program >expected", compilers[i]);
        Specimen specimen;
        specimen_open(&specimen, "program");
        specimen_install(&specimen.module, &(Overlay){.purpose = OVERLAY_OPTIMIZED}, "new");
        specimen_close(&specimen);
        expect_result("./new", ORIGINAL_RESULT, compilers[i]);
        expect_result("strip new && ./new", ORIGINAL_RESULT, compilers[i]);
        specimen_open(&specimen, "new");
        assert_true(specimen.module.made_by_hone);
        specimen_close(&specimen);
    }
}

static void the_note_records_the_original(void **state)
{
    (void)state;
    specimen_run("gcc" PROGRAM);
    rewrite("program", "new");
    Specimen before, after;
    specimen_open(&before, "program");
    specimen_open(&after, "new");
    uint8_t identity[MODULE_IDENTITY_BYTES];
    module_identity(&before.module, identity);
    Bytes old_id = before.module.build_id, new_id = after.module.build_id;

    Note note;
    assert_true(module_find_note(&after.module, HONE_NOTE_OWNER, HONE_NOTE_TYPE, &note));
    Reader fields = reader_over(note.description);
    assert_int_equal(read_unsigned(&fields, sizeof(uint32_t)), OVERLAY_INSTRUMENTED);
    assert_memory_equal(read_bytes(&fields, sizeof identity).data, identity, sizeof identity);
    assert_int_equal(reader_remaining(&fields), old_id.size);
    assert_memory_equal(read_bytes(&fields, old_id.size).data, old_id.data, old_id.size);
    assert_in_range(new_id.data - after.module.file.data, 0, PAGE_BYTES - new_id.size);
    specimen_close(&before);
    specimen_close(&after);
}

static void the_build_id_follows_the_contents(void **state)
{
    (void)state;
    static const char *const compilers[] = {"gcc", "gcc -Wl,--build-id=none", "clang -fuse-ld=lld",
                                            "musl-gcc -static -Wl,--build-id"};
    for (size_t i = 0; i < COUNT(compilers); i++) {
        specimen_run("%s" PROGRAM, compilers[i]);
        rewrite("program", "new");
        rewrite("program", "again");
        rewrite_at("program", address_of_through("program"), "renamed", "other");
        specimen_run("cmp new again");
        assert_int_equal(specimen_number("readelf -n new | grep -c 'Build ID'"), 1);
        assert_int_equal(specimen_number("readelf -n program new other | grep 'Build ID' |"
                                         "sort | uniq -d | wc -l"),
                         0);
    }
}

static void copies_have_symbols(void **state)
{
    (void)state;
    specimen_run("gcc" PROGRAM " && strip program -o stripped");
    uint64_t origin = address_of_through("program");
    rewrite("program", "new");
    specimen_run(
        "nm new >names && grep -q ' t through$' names && grep -q ' t through.cold$' names");
    specimen_run("! nm program | grep -v __abi_tag | grep -vxFf names");

    rewrite_at("stripped", origin, NULL, "new");
    specimen_run("nm new >names && grep -q ' t fn_%" PRIx64 "$' names", origin);
    specimen_run("grep -q ' t fn_%" PRIx64 ".cold$' names && grep -q ' T main$' names", origin);
}

static void gdb_stops_in_the_copy_and_finds_its_caller(void **state)
{
    (void)state;
    specimen_run("gcc -fno-optimize-sibling-calls" PROGRAM " && strip program -o stripped");
    remove_section_headers("stripped", "bare");
    static const char *const forms[] = {"program", "stripped", "bare"};
    for (size_t i = 0; i < COUNT(forms); i++) {
        rewrite_at(forms[i], address_of_through("program"), "through", "new");
        specimen_run("gdb -nx -batch -ex 'break through' -ex run -ex continue -ex stepi "
                     "-ex 'info symbol $pc' -ex backtrace new >session 2>&1");
        specimen_run("grep -q '^through + [0-9]* in section .hone.text' session && "
                     "grep -q '^#1 .* in main ' session || ! cat session");
    }
}

/* perf would name the copy after whichever variable has its file offset. */
static void the_copy_lies_clear_of_the_zeroed_data(void **state)
{
    (void)state;
    specimen_run("gcc" PROGRAM);
    rewrite("program", "new");
    Specimen specimen;
    specimen_open(&specimen, "new");
    const Elf64_Shdr *text = module_section(&specimen.module, ".hone.text");
    const Elf64_Shdr *zeros = module_section(&specimen.module, ".bss");
    assert_not_in_range(text->sh_offset, zeros->sh_offset, zeros->sh_offset + zeros->sh_size);
    specimen_close(&specimen);
}

static void probe_notes_list_the_copy(void **state)
{
    (void)state;
    specimen_run("gcc" PROGRAM);
    rewrite("program", "new");
    Specimen before, after;
    specimen_open(&before, "program");
    specimen_open(&after, "new");
    assert_int_equal(after.module.probes.count, 2);
    assert_int_equal(after.module.probes.items[0], before.module.probes.items[0]);
    assert_int_equal(after.module.probes.items[1],
                     module_section(&after.module, ".hone.text")->sh_addr + 1);
    assert_int_equal(specimen_number("readelf -n new | grep -c 'Name: passing'"), 2);
    specimen_close(&before);
    specimen_close(&after);
}

static void appended_data_keeps_its_offset_and_ends_the_file(void **state)
{
    (void)state;
    specimen_run("gcc" PROGRAM " && seq 1000 >payload && cat program payload >packed");
    rewrite("packed", "new");
    uint64_t offset = specimen_number("wc -c <program"), size = specimen_number("wc -c <payload");
    specimen_run("tail -c %" PRIu64 " new | cmp - payload", size);
    specimen_run("cmp -i %" PRIu64 ":0 -n %" PRIu64 " new payload", offset, size);
}

static void privileges_are_dropped(void **state)
{
    (void)state;
    specimen_run("gcc" PROGRAM " && chmod 6700 program && cp -p program new");
    rewrite("program", "new");
    assert_int_equal(specimen_number("stat -c 0%%a new"), 0700);
}

static void the_output_can_replace_its_input(void **state)
{
    (void)state;
    specimen_run("gcc" PROGRAM " && ! ./program >expected");
    rewrite("program", "program");
    expect_result("./program", COPY_RESULT, "in place");
}

static void a_full_disk_is_reported(void **state)
{
    (void)state;
    specimen_run("gcc" PROGRAM);
    Specimen specimen;
    specimen_open(&specimen, "program");
    Error err;
    assert_false(install_file(&specimen.module, &(Overlay){0}, "/dev/full", NULL, &err));
    assert_string_equal(err.message, "/dev/full: cannot write: No space left on device");
    specimen_close(&specimen);
}

/* Whatever damage module_open lets through, the installer stays inside its buffers. */
static void damaged_headers_do_no_harm(void **state)
{
    (void)state;
    specimen_run("gcc" PROGRAM " && strip program -o stripped");
    remove_section_headers("stripped", "bare");
    uint64_t seed = 1, origin = address_of_through("program"), installed = 0;
    static const char *const forms[] = {"program", "bare"};
    enum { ROUNDS = 4000 };
    for (size_t i = 0; i < COUNT(forms); i++) {
        Specimen whole;
        specimen_open(&whole, forms[i]);
        Overlay overlay = move_function(&whole, origin, "through");
        Bytes file = whole.module.file;
        uint8_t *bytes = arena_reserve(&whole.arena, file.size, 1);
        for (int round = 0; round < ROUNDS; round++) {
            memcpy(bytes, file.data, file.size);
            uint64_t distance = specimen_random(&seed, PAGE_BYTES / 2);
            bytes[round % 2 ? distance : file.size - 1 - distance] =
                (uint8_t)specimen_random(&seed, UINT8_MAX + 1);
            Module module;
            Error err;
            if (!module_open_bytes(&module, "damaged", (Bytes){bytes, file.size}, &err))
                continue;
            if (module.image.end <= overlay.state.start &&
                module_is_code(&module, (AddressRange){origin, origin + MAX_PATCH_BYTES}))
                installed += install_file(&module, &overlay, "/dev/null", NULL, &err);
            module_close(&module);
        }
        arena_free(&overlay.arena);
        specimen_close(&whole);
    }
    assert_true(installed > ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(programs_run_the_copy_before_and_after_strip),
        cmocka_unit_test(static_programs_unwind_through_the_copy),
        cmocka_unit_test(libraries_run_the_copy_before_and_after_strip),
        cmocka_unit_test(linkers_accept_a_library_with_aliases),
        cmocka_unit_test(an_empty_overlay_gives_a_marked_copy),
        cmocka_unit_test(the_note_records_the_original),
        cmocka_unit_test(the_build_id_follows_the_contents),
        cmocka_unit_test(copies_have_symbols),
        cmocka_unit_test(gdb_stops_in_the_copy_and_finds_its_caller),
        cmocka_unit_test(the_copy_lies_clear_of_the_zeroed_data),
        cmocka_unit_test(probe_notes_list_the_copy),
        cmocka_unit_test(appended_data_keeps_its_offset_and_ends_the_file),
        cmocka_unit_test(privileges_are_dropped),
        cmocka_unit_test(the_output_can_replace_its_input),
        cmocka_unit_test(a_full_disk_is_reported),
        cmocka_unit_test(damaged_headers_do_no_harm),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
