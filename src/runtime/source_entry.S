/* source_entry.S - the entry of the source runtime; source_abi.h says how to call it. */
#include "runtime/frames.inc"

    .section .text.entry, "ax"

keeping_routine hone_check_thread, source_attach

    .section .note.GNU-stack, "", @progbits
