#include "live/agent_image.h"

#include <xxhash.h>

const AgentImage *agent_image(void)
{
    static AgentImage image;
    if (!image.header) {
        const Elf64_Ehdr *file = (const Elf64_Ehdr *)hone_agent_image;
        const Elf64_Phdr *segment = (const Elf64_Phdr *)(hone_agent_image + file->e_phoff);
        image.bytes = (Bytes){hone_agent_image + segment->p_offset, segment->p_filesz};
        image.header = (const AgentHeader *)image.bytes.data;
        image.signature =
            XXH3_64bits_withSeed(image.bytes.data, image.bytes.size, sizeof(AgentData));
    }
    return &image;
}
