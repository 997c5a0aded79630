/* witness.h - tells a signal that was sent to hone's whole process group from one for hone alone.
 *
 * The two look the same to hone, and ptrace shows the command's copy only if the command is traced
 * and has a handler run for it. So an idle child of hone's stays in the group with all signals
 * blocked, and says on request whether one is pending. It has no descriptor but its socket, and
 * ends with hone. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    pid_t pid; /* 0 if there is none, which then has seen nothing */
    int channel;
} Witness;

Witness witness_start(void);
void witness_stop(Witness *witness);

/* Whether it has got that signal from that sender. It forgets the signal, whoever sent it. */
bool witness_take(Witness *witness, int number, pid_t sender);
