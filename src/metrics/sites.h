/* sites.h - what hone/marks.h leaves in a file, and how a site is switched on. The library and the
 * engine both go by this.
 *
 * A site is one no-op. Changing its sixth byte cuts it short and uncovers a jump:
 *
 *     off    66 66 2e 0f 1f 84 e9 <distance>     nopw distance(%rcx,%rbp,8)
 *     on     66 66 2e 0f 1f c0                    nopw %ax
 *                              e9 <distance>     jmp stub
 *
 * The distance is written while the site is off, and never again. So one byte switches it, and each
 * mix of old and new bytes is sound for any thread, wherever that stands. The first five bytes
 * never change: one of hone's own jumps may lie there. */
#pragma once

#include <stdint.h>

#define SITE_NOTE_OWNER "hone.sites"

enum { NOTE_SITE = 1, NOTE_LIBRARY = 2 /* an int32_t: from there to a void (void) that rescans */ };
enum { SITE_BYTES = 11, SITE_SWITCH = 5, SITE_DISTANCE = 7, SITE_OFF = 0x84, SITE_ON = 0xc0 };

typedef enum {
    SITE_POINT,
    SITE_POINT_INTEGER, /* its register holds an int64_t */
    SITE_POINT_REAL,    /* or a double */
    SITE_BEGIN,
    SITE_END,
    SITE_END_OF_KEY,     /* has no name: it ends the intervals whose SITE_BEGIN has its key */
    SITE_END_OF_REGISTER /* the same, with the key in its register, as at -O0 */
} MarkKind;

enum { TICKET_SECONDS = 2 };
enum { SITE_KEEPS_FLAGS = 1 }; /* a compiler's own sites may change them */

/* A loaded note's description. Two texts follow, each with its NUL: a 64-bit general register as
 * the assembler names it, and the site's name. Either may be empty. */
typedef struct {
    int32_t code, state; /* each from its own field */
    uint32_t key;        /* within its module it stands for one name; 0 where no end needs it */
    uint8_t kind, flags;
    char texts[];
} SiteNote;

/* Zero at load. The library fills it in before it changes the code, so whoever runs a copy of the
 * site, or replaces the code, can go by this alone. */
typedef struct {
    uint64_t routine; /* set once; call it below the red zone, and it keeps every register */
    int32_t distance;
    uint8_t is_on;

    /* Used only in a module's guard, which is its SiteState with the lowest address. hone replaces
     * a module's code only while it has set `ticket` and has then seen no `changers`. The library
     * counts itself among those, and then changes code or its protection only if it sees no ticket.
     * It may clear a ticket that stays the same for TICKET_SECONDS: hone is gone. */
    uint8_t changers, ticket;
} SiteState;
