/* library.h - the part of libclang that hone uses, as a table that is filled when C is parsed. It
 * is declared here so that hone builds without it. A test holds it against libclang's headers. */
#pragma once

#include "base/error.h"

#ifndef LLVM_CLANG_C_INDEX_H
typedef struct {
    unsigned kind;
    int extra;
    const void *data[3];
} CXCursor;

typedef struct {
    unsigned kind;
    void *data[2];
} CXType;

typedef struct {
    const void *data[2];
    unsigned place;
} CXSourceLocation;

typedef struct {
    const void *data[2];
    unsigned start, end;
} CXSourceRange;

typedef struct {
    const void *data;
    unsigned flags;
} CXString;

struct CXUnsavedFile {
    const char *name, *contents;
    unsigned long size;
};
#endif

typedef struct CXTranslationUnitImpl *ClangUnit;

// clang-format off
#define CLANG_CONSTANTS(X)                                                                         \
    X(Cursor_FunctionDecl, 8) X(Cursor_VarDecl, 9) X(Cursor_UnexposedExpr, 100)                    \
    X(Cursor_CallExpr, 103) X(Cursor_BlockExpr, 105) X(Cursor_ParenExpr, 111)                      \
    X(Cursor_UnaryOperator, 112) X(Cursor_BinaryOperator, 114) X(Cursor_ConditionalOperator, 116)  \
    X(Cursor_CStyleCastExpr, 117) X(Cursor_CompoundLiteralExpr, 118) X(Cursor_StmtExpr, 121)       \
    X(Cursor_GenericSelectionExpr, 122) X(Cursor_UnaryExpr, 136) X(Cursor_UnexposedStmt, 200)      \
    X(Cursor_LabelStmt, 201) X(Cursor_CompoundStmt, 202) X(Cursor_CaseStmt, 203)                   \
    X(Cursor_DefaultStmt, 204) X(Cursor_IfStmt, 205) X(Cursor_SwitchStmt, 206)                     \
    X(Cursor_WhileStmt, 207) X(Cursor_DoStmt, 208) X(Cursor_ForStmt, 209) X(Cursor_GotoStmt, 210)  \
    X(Cursor_IndirectGotoStmt, 211) X(Cursor_ContinueStmt, 212) X(Cursor_BreakStmt, 213)           \
    X(Cursor_ReturnStmt, 214) X(Cursor_GCCAsmStmt, 215) X(Cursor_NullStmt, 230)                    \
    X(Cursor_DeclStmt, 231) X(BinaryOperator_LAnd, 20) X(BinaryOperator_LOr, 21)                   \
    X(BinaryOperator_Comma, 33) X(UnaryOperator_LNot, 10) X(Type_Vector, 113)                      \
    X(Type_ExtVector, 176) X(Eval_Int, 1) X(Linkage_Internal, 2) X(Diagnostic_Error, 3)            \
    X(ChildVisit_Continue, 1) X(TranslationUnit_KeepGoing, 0x200)
// clang-format on

#define CLANG_NUMBER(name, number) CLANG_##name = number,
enum { CLANG_CONSTANTS(CLANG_NUMBER) };

#define CLANG_FUNCTIONS(X)                                                                         \
    X(void *, createIndex, int, int)                                                               \
    X(void *, Cursor_Evaluate, CXCursor)                                                           \
    X(CXCursor, Cursor_getVarDeclInitializer, CXCursor)                                            \
    X(int, Cursor_hasVarDeclGlobalStorage, CXCursor)                                               \
    X(long long, EvalResult_getAsLongLong, void *)                                                 \
    X(unsigned, EvalResult_getKind, void *)                                                        \
    X(CXType, getCanonicalType, CXType)                                                            \
    X(const char *, getCString, CXString)                                                          \
    X(unsigned, getCursorBinaryOperatorKind, CXCursor)                                             \
    X(CXSourceRange, getCursorExtent, CXCursor)                                                    \
    X(unsigned, getCursorLinkage, CXCursor)                                                        \
    X(CXSourceLocation, getCursorLocation, CXCursor)                                               \
    X(CXCursor, getCursorReferenced, CXCursor)                                                     \
    X(CXType, getCursorType, CXCursor)                                                             \
    X(unsigned, getCursorUnaryOperatorKind, CXCursor)                                              \
    X(void *, getDiagnostic, ClangUnit, unsigned)                                                  \
    X(CXSourceLocation, getDiagnosticLocation, void *)                                             \
    X(unsigned, getDiagnosticSeverity, void *)                                                     \
    X(CXString, getDiagnosticSpelling, void *)                                                     \
    X(void, getFileLocation, CXSourceLocation, void **, unsigned *, unsigned *, unsigned *)        \
    X(unsigned, getNumDiagnostics, ClangUnit)                                                      \
    X(CXSourceLocation, getRangeEnd, CXSourceRange)                                                \
    X(CXSourceLocation, getRangeStart, CXSourceRange)                                              \
    X(CXCursor, getTranslationUnitCursor, ClangUnit)                                               \
    X(unsigned, isExpression, unsigned)                                                            \
    X(ClangUnit, parseTranslationUnit, void *, const char *, const char *const *, int,             \
      struct CXUnsavedFile *, unsigned, unsigned)                                                  \
    X(long long, Type_getSizeOf, CXType)                                                           \
    X(unsigned, visitChildren, CXCursor, unsigned (*)(CXCursor, CXCursor, void *), void *)

#define CLANG_FIELD(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct {
    CLANG_FUNCTIONS(CLANG_FIELD)
} ClangLibrary;

extern ClangLibrary clang;

/* Fills the table, from the library that $HONE_LIBCLANG names or else from LLVM 22's. */
bool open_clang(Error *err);
