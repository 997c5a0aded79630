/* agent_image.h - the agent's code, as it goes into a process. */
#pragma once

#include "base/bytes.h"
#include "runtime/agent.h"

typedef struct {
    Bytes bytes;
    const AgentHeader *header;
    uint64_t signature; /* differs between agents that cannot work together */
} AgentImage;

const AgentImage *agent_image(void);
