/* Each kind of control flow that C has. A comment at the end of a line gives the counts of the
 * regions that start on it outside macros, in order, and after a colon those of the branches' arms.
 */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#define SWAP_IF_GREATER(a, b)                                                                      \
    do {                                                                                           \
        if ((a) > (b)) {                                                                           \
            int kept = (a);                                                                        \
            (a) = (b);                                                                             \
            (b) = kept;                                                                            \
        }                                                                                          \
    } while (0)
#define LEAST(a, b)                                                                                \
    __extension__({                                                                                \
        int left = (a), right = (b);                                                               \
        left < right ? left : right;                                                               \
    })

enum { ROUNDS = 12 };

static jmp_buf escape;
static volatile int sink;

static void choose(int n)
{
    if (n % 3 == 0)         /* 12 : 4 8 */
        sink += 1;          /* 4 */
    else if (n % 3 == 1)    /* 8 : 4 4 */
        sink += 2;          /* 4 */
    if (n > 9 || !n)        /* 12 10 : 2 10 1 9 */
        return;             /* 3 */
    if (!(n > 2 && n < 5))  /* 9 7 : 7 2 2 5 */
        sink++;             /* 7 */
    sink += n & 1 ? n : -n; /* 9 5 4 : 5 4 */
    sink += n > 7 && n & 1; /* 9 2 : 2 7 1 1 */
    sink += (n & 3) ?: 7;   /* 9 2 : 7 2 */
}

static void loop(void)
{
    for (int i = 0; i < ROUNDS; i++) { /* 1 11 10 : 11 0 */
        if (i == 10)                   /* 11 : 1 10 */
            break;                     /* 1 */
        if (i % 2)                     /* 10 : 5 5 */
            continue;                  /* 5 */
        int left = i;                  /* 5 */
        while (left > 0)               /* 5 25 : 20 5 */
            left--;                    /* 20 */
    }
    int turns = 0;       /* 1 */
    do {                 /* 1 */
        if (++turns < 3) /* 5 : 2 3 */
            continue;    /* 2 */
        sink++;          /* 3 */
    } while (turns < 5); /* 5 : 4 1 */
    for (;;)             /* 1 */
        if (!turns--)    /* 6 : 1 5 */
            break;       /* 1 */
}

static void fall_through(int n)
{
    switch (n) { /* 12 : 1 1 3 1 6 */
    case 0:      /* 1 */
        sink++;  /* 1 */
        __attribute__((fallthrough));
    case 1:       /* 2 */
    case 2 ... 4: /* 5 */
        sink++;   /* 5 */
        break;    /* 5 */
    case 5:       /* 1 */
        return;   /* 1 */
    }
    switch (n % 4) { /* 11 : 6 2 3 */
    default:         /* 6 */
        sink++;      /* 6 */
        if (n > 5) { /* 6 : 3 3 */
        case 1:      /* 5 */
            sink++;  /* 5 */
        }
        break;  /* 8 */
    case 2:     /* 3 */
        sink--; /* 3 */
    }
}

static void jump(int n)
{
    static const void *const targets[] = {&&even, &&odd};
again:              /* 17 */
    if (n > 6) {    /* 17 : 5 12 */
        n -= 6;     /* 5 */
        goto again; /* 5 */
    }
    goto *targets[n % 2]; /* 12 */
even:                     /* 6 */
    sink++;               /* 6 */
odd:                      /* 12 */
    sink++;               /* 12 */
}

static int expand(int n)
{
    int limit = 4;                                /* 12 */
    SWAP_IF_GREATER(n, limit);                    /* 12 */
    int least = LEAST(n, 2);                      /* 12 */
    return least + __extension__({                /* 12 */
                                   if (limit > 9) /* 12 : 2 10 */
                                       return 0;  /* 2 */
                                   limit;         /* 10 */
           });
}

static int perhaps_escape(int n)
{
    if (n % 4 == 3)         /* 21 : 3 18 */
        longjmp(escape, 1); /* 3 */
    return n;               /* 18 */
}

static void pass_through(int n)
{
    sink += perhaps_escape(n); /* 12 */
    if (perhaps_escape(n) > 4) /* 9 : 5 4 */
        sink++;                /* 5 */
    sink++;                    /* 9 */
}

static void catch_escape(int n)
{
    if (setjmp(escape)) /* 12 : 3 12 */
        return;         /* 3 */
    pass_through(n);    /* 12 */
    sink++;             /* 9 */
}

static void finish(void)
{
    printf("%d\n", sink); /* 1 */
    exit(0);              /* 1 */
}

int main(void)
{
    for (int n = 0; n < ROUNDS; n++) { /* 1 13 12 : 12 1 */
        choose(n);                     /* 12 */
        fall_through(n);               /* 12 */
        jump(n);                       /* 12 */
        sink += expand(n) > 0;         /* 12 */
        catch_escape(n);               /* 12 */
    }
    loop();   /* 1 */
    finish(); /* 1 */
    return 1; /* 0 */
}
