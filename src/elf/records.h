/* records.h - the two kinds of record in .eh_frame, and the instructions in them. An FDE describes
 * one range of code, and names a CIE that holds what many FDEs have in common. Both start with a
 * 32-bit length and a 32-bit distance back to the CIE, which is 0 in a CIE. */
#pragma once

#include "elf/pointers.h"

enum { RECORD_FIELD_BYTES = 4, RECORD_HEADER_BYTES = 2 * RECORD_FIELD_BYTES };

typedef struct {
    uint64_t address;
    Bytes bytes; /* all of it */
    bool is_common;
    uint64_t common_address; /* of an FDE's CIE */
} Record;

/* A row while instructions are changing it. Unlike a finished row, it remembers the CFA's register
 * and offset under an expression, because hand-written tables return to them. */
typedef struct {
    FrameRow row;
    uint64_t rules_reading_rsp; /* a bit for each register, and then one for the CFA */
} RuleState;

struct CommonEntry {
    Record record;
    uint64_t code_factor, data_factor; /* data_factor is signed, and multiplies modulo 2^64 */
    uint64_t return_register;
    bool has_augmentation_data, is_signal_frame;
    uint8_t address_encoding, table_encoding, personality_encoding;
    TablePointer personality;
    uint64_t personality_field; /* its offset in the record, or 0 */
    Bytes instructions;
    bool is_understood; /* so `initial` holds the result of `instructions` */
    RuleState initial;
};

/* The three operations that keep an operand in their low bits come with it taken out. */
typedef struct {
    uint8_t code;     /* DW_CFA_... */
    uint64_t target;  /* the register, for operations that name one */
    uint64_t operand; /* as written, before any factor; for an expression, its file offset */
    Bytes expression;
} FrameOperation;

/* Each is false if what is there is malformed. A terminator is not a record. */
bool record_read(const Module *module, uint64_t address, Record *record);
bool record_read_common(const Module *module, const Record *record, CommonEntry *common);
bool record_read_entry(const Module *module, const Record *record, const CommonEntry *common,
                       UnwindEntry *entry);

/* Sets `is_understood` and `initial`. */
void common_run_instructions(const Module *module, CommonEntry *common);

/* The whole FDE. */
Bytes entry_record_bytes(const Module *module, const UnwindEntry *entry);

Cursor entry_instructions(const Module *module, const UnwindEntry *entry);
bool read_operation(Cursor *cursor, const CommonEntry *common, FrameOperation *operation);
