/* naming.h - what rewritten files and reports both call code that has no symbol. */
#pragma once

/* A printf format for the function's original address. */
#define UNNAMED_FUNCTION_FORMAT "fn_%llx"
