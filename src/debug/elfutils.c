#include "debug/elfutils.h"

#include <string.h>

#include "base/out_of_memory.h"

/* The numbers of their errors are private. */
static bool tells_of_memory(const char *message)
{
    return message && strcmp(message, "out of memory") == 0;
}

void heed_elfutils(void)
{
    if (tells_of_memory(elf_errmsg(0)) || tells_of_memory(dwarf_errmsg(0)))
        run_out_of_memory();
}

Dwarf *open_dwarf(Elf *elf)
{
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    heed_elfutils();
    if (dwarf)
        dwarf_new_oom_handler(dwarf, run_out_of_memory);
    return dwarf;
}
