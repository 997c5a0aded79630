/* server.h - a thread of hone's that drains buffers and answers requests while the program runs.
 * The program never waits on a host that is gone: it drops its records and goes on. */
#pragma once

#include "host/threads.h"

/* For every kind but TOOL_REQUEST_CALL. The request is a copy, and its thread waits. */
typedef void RequestHandler(uint32_t slot, const ToolRequest *request);

/* `handler` may be NULL. */
bool server_start(RequestHandler *handler, Error *err);
void server_stop(void);

/* For threads.c, outside the guard: when a thread takes a slot, and when it has left one. The
 * second drains. */
void buffers_open_slot(uint32_t number);
void buffers_close_slot(uint32_t number, hone_thread *thread);

/* Outside the guard: drains what has been recorded so far. The threads may be running. */
void buffers_flush_slot(uint32_t slot);
void buffers_flush_all(void);

/* The result is to say that records are missing. */
void buffers_note_damage(void);

typedef struct {
    uint32_t number, record_size;
    bool may_move;
} BufferFacts;

/* Checks the handle, for the API's `function`. */
BufferFacts host_buffer_facts(const hone_buffer *buffer, const char *function);

/* Where the buffers' rings go: a part of the commons that nothing else uses. */
AddressRange host_chunk_memory(void);
