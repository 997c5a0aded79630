/* Parses an IR file, optimizes it at -O2, generates x86-64 code and prints a hash of the object.
 * Given ROUNDS it repeats that in one process, as a server would, and times each round on stderr.
 */
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static _Noreturn void die(const char *message)
{
    fprintf(stderr, "llvm: %s\n", message);
    exit(1);
}

static void print_hash(LLVMMemoryBufferRef object)
{
    const unsigned char *bytes = (const unsigned char *)LLVMGetBufferStart(object);
    size_t size = LLVMGetBufferSize(object);
    unsigned long hash = 0;
    for (size_t i = 0; i < size; i++)
        hash = hash * 1000003 + bytes[i];
    printf("%zu %016lx\n", size, hash);
}

static void compile(const char *path, LLVMTargetMachineRef machine)
{
    LLVMContextRef context = LLVMContextCreate();
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMMemoryBufferRef source, object;
    LLVMModuleRef module;
    char *message;

    if (LLVMCreateMemoryBufferWithContentsOfFile(path, &source, &message) ||
        LLVMParseIRInContext2(context, source, &module, &message))
        die(message);
    LLVMErrorRef error = LLVMRunPasses(module, "default<O2>", machine, options);
    if (error)
        die(LLVMGetErrorMessage(error));
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &message, &object))
        die(message);
    print_hash(object);

    LLVMDisposeMemoryBuffer(object);
    LLVMDisposeMemoryBuffer(source);
    LLVMDisposePassBuilderOptions(options);
    LLVMContextDispose(context);
}

int main(int argc, char **argv)
{
    const char *triple = "x86_64-pc-linux-gnu";
    LLVMTargetRef target;
    char *message;

    if (argc != 2 && argc != 3)
        die("usage: llvm FILE.ll [ROUNDS]");
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    if (LLVMGetTargetFromTriple(triple, &target, &message))
        die(message);
    LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
        target, triple, "x86-64", "", LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault);

    int rounds = argc == 3 ? atoi(argv[2]) : 1;
    for (int round = 1; round <= rounds; round++) {
        clock_t start = clock();
        compile(argv[1], machine);
        if (argc == 3)
            fprintf(stderr, "round %d: %.3f s\n", round,
                    (double)(clock() - start) / CLOCKS_PER_SEC);
    }
    return 0;
}
