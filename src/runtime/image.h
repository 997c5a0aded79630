/* image.h - the counting runtime as an ELF file; abi.h says how to use it. */
#pragma once

extern const unsigned char hone_runtime_image[];
extern const unsigned long hone_runtime_image_size;
