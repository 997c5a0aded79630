/* bodies.h - turns libclang's tree of a function's body into syntax. */
#pragma once

#include "source/library.h"
#include "source/syntax.h"

typedef VEC(CXCursor) CursorVec;

typedef struct {
    const Preprocessed *unit;
    Arena *keep, scratch;
    CursorVec listing;
    bool is_unbraced;   /* the statement being read is a body without braces */
    const char *reason; /* why the body that was last read is of no use, or NULL */
} BodyReader;

/* They live in the reader's scratch memory. */
CursorVec children_of(BodyReader *in, CXCursor cursor);

uint32_t token_of(const BodyReader *in, CXSourceLocation location);

const Syntax *read_body(BodyReader *in, CXCursor body);
