/* image.h - the runtimes as ELF files; abi.h and source_abi.h say how to use them. */
#pragma once

extern const unsigned char hone_runtime_image[], hone_tool_runtime_image[];
extern const unsigned long hone_runtime_image_size, hone_tool_runtime_image_size;
extern const unsigned char hone_source_runtime_image[];
extern const unsigned long hone_source_runtime_image_size;
