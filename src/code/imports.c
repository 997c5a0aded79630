#include "code/imports.h"

#include <string.h>

#include "base/prefixes.h"

/* The lists are sorted for bsearch. */
static const char *const never_returning[] = {
    "_Exit",
    "_Unwind_Resume",
    "_ZSt9terminatev",
    "__assert_fail",
    "__assert_perror_fail",
    "__chk_fail",
    "__cxa_bad_cast",
    "__cxa_bad_typeid",
    "__cxa_call_terminate",
    "__cxa_call_unexpected",
    "__cxa_deleted_virtual",
    "__cxa_pure_virtual",
    "__cxa_rethrow",
    "__cxa_throw",
    "__cxa_throw_bad_array_new_length",
    "__fortify_fail",
    "__longjmp_chk",
    "__stack_chk_fail",
    "_exit",
    "_gfortran_os_error_at",
    "_gfortran_runtime_error",
    "_gfortran_runtime_error_at",
    "_longjmp",
    "abort",
    "exit",
    "longjmp",
    "pthread_exit",
    "quick_exit",
    "siglongjmp",
    "thrd_exit",
};

static const char *const always_returning[] = {
    "__ctype_b_loc",
    "__ctype_tolower_loc",
    "__ctype_toupper_loc",
    "__errno_location",
    "bcmp",
    "ceil",
    "cos",
    "exp",
    "floor",
    "fmod",
    "log",
    "memchr",
    "memcmp",
    "memcpy",
    "memmove",
    "memrchr",
    "memset",
    "pow",
    "sin",
    "sqrt",
    "stpcpy",
    "strchr",
    "strcmp",
    "strcpy",
    "strcspn",
    "strlen",
    "strncmp",
    "strncpy",
    "strnlen",
    "strpbrk",
    "strrchr",
    "strspn",
    "strstr",
};

static const char *const handling_bytes[] = {"__memcpy_chk", "__memmove_chk", "bcmp",    "fwrite",
                                             "memcmp",       "memcpy",        "memmove", "mempcpy",
                                             "pwrite",       "pwrite64",      "write"};

/* gprof's hooks drop every call that comes from outside the original code. */
static const char *const using_return_address[] = {"__fentry__", "_mcount", "mcount"};

static const char *const returning_twice[] = {"__sigsetjmp", "__vfork",   "_setjmp", "getcontext",
                                              "setjmp",      "sigsetjmp", "vfork"};

static const char *const reporting_errors[] = {"__cxa_allocate_exception",
                                               "err",
                                               "error",
                                               "error_at_line",
                                               "errx",
                                               "perror",
                                               "verr",
                                               "verrx",
                                               "vwarn",
                                               "vwarnx",
                                               "warn",
                                               "warnx"};

static int compare_names(const void *name, const void *listed)
{
    return strcmp(name, *(const char *const *)listed);
}

static bool is_listed(const char *name, const char *const *list, size_t count)
{
    return name && bsearch(name, list, count, sizeof *list, compare_names);
}

/* libstdc++'s std::__throw_length_error and its kin. */
static bool is_standard_thrower(const char *name)
{
    static const char prefix[] = "_ZSt", thrower[] = "__throw_";
    if (!name || !starts_with(name, prefix))
        return false;
    name += strlen(prefix);
    return starts_with(name + strspn(name, "0123456789"), thrower);
}

bool import_never_returns(const char *name)
{
    return is_listed(name, never_returning, COUNT(never_returning)) || is_standard_thrower(name);
}

bool import_is_reserved(const char *name)
{
    return name && (name[0] == '_' || strcmp(name, "abort") == 0);
}

bool import_always_returns(const char *name)
{
    return is_listed(name, always_returning, COUNT(always_returning));
}

bool import_returns_twice(const char *name)
{
    return is_listed(name, returning_twice, COUNT(returning_twice));
}

bool import_is_cold(const char *name)
{
    return is_listed(name, reporting_errors, COUNT(reporting_errors));
}

bool import_handles_bytes(const char *name)
{
    return is_listed(name, handling_bytes, COUNT(handling_bytes));
}

bool import_uses_return_address(const char *name)
{
    return is_listed(name, using_return_address, COUNT(using_return_address));
}

bool import_slot(const Module *module, uint64_t address, const char **name)
{
    const Relocation *relocation = module_relocation_at(module, address);
    if (!relocation || relocation->kind == RELOCATION_RELATIVE ||
        relocation->kind == RELOCATION_OTHER)
        return false;
    *name = relocation->symbol;
    return true;
}

AddressRange find_offset_table(const Module *module)
{
    const Elf64_Shdr *table = module_section(module, ".got");
    return table ? (AddressRange){table->sh_addr, table->sh_addr + table->sh_size}
                 : (AddressRange){0};
}
