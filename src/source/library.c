#include "source/library.h"

#include "base/optional_library.h"

ClangLibrary clang;

bool open_clang(Error *err)
{
#define CLANG_ENTRY(result, name, ...) {"clang_" #name, offsetof(ClangLibrary, name)},
    static const LibraryEntry ENTRIES[] = {CLANG_FUNCTIONS(CLANG_ENTRY)};
    OptionalLibrary library = {"libclang-22.so.1", "HONE_LIBCLANG", "libclang1-22",
                               "hone cc needs libclang 22"};
    return open_optional_library(library, ENTRIES, COUNT(ENTRIES), &clang, err);
}
