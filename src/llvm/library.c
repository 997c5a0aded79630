#include "llvm/library.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base/optional_library.h"

LlvmLibrary llvm;

static void *library;

bool open_llvm(Error *err)
{
#define IR_ENTRY(result, name, ...) {"LLVM" #name, offsetof(LlvmLibrary, name)},
    static const LibraryEntry ENTRIES[] = {IR_FUNCTIONS(IR_ENTRY)};
    OptionalLibrary wanted = {"libLLVM.so.22.1", "HONE_LLVM", "libllvm22",
                              "reading IR needs LLVM 22"};
    library = open_optional_library(wanted, ENTRIES, COUNT(ENTRIES), &llvm, err);
    return library != NULL;
}

/* LLVM-C does this in inline functions of its headers. A build may lack any target. */
void register_llvm_targets(void)
{
    static const char TARGETS[][12] = {
        "AArch64", "AMDGPU", "ARM",         "AVR",   "BPF",     "Hexagon", "Lanai", "LoongArch",
        "M68k",    "MSP430", "Mips",        "NVPTX", "PowerPC", "RISCV",   "SPIRV", "Sparc",
        "SystemZ", "VE",     "WebAssembly", "X86",   "XCore",   "Xtensa"};
    static const char PARTS[][12] = {"TargetInfo", "Target", "TargetMC"};
    for (size_t i = 0; i < COUNT(TARGETS) * COUNT(PARTS); i++) {
        char name[64];
        snprintf(name, sizeof name, "LLVMInitialize%.12s%.12s", TARGETS[i / COUNT(PARTS)],
                 PARTS[i % COUNT(PARTS)]);
        void (*initialize)(void) = dlsym(library, name);
        if (initialize)
            initialize();
    }
}
