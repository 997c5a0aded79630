/* out_of_memory.h - for memory that a library could not get. */
#pragma once

/* Calls the handler of arena.h. */
__attribute__((noreturn)) void run_out_of_memory(void);
