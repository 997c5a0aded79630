/* build: gcc -O1 -fno-inline */
/* with: skip-jumps,order-blocks */
/* Each class has the same methods, and the source lists them class by class. Each job calls one
 * method of every class, so its code lies on many pages and competes for a few sets of the cache.
 */
#include <stdio.h>
#include <stdlib.h>

enum { REPEATS = 250 };

static unsigned long state[8];

#define METHOD(class, method)                                                                      \
    static void method_##class##_##method(unsigned long x)                                         \
    {                                                                                              \
        state[class % 8] += x ^ (0x1##class##method);                                              \
    }
#define CALL(class, method) method_##class##_##method(x);

#define CLASSES_8(step, n, m)                                                                      \
    step(n##0, m) step(n##1, m) step(n##2, m) step(n##3, m) step(n##4, m) step(n##5, m)            \
        step(n##6, m) step(n##7, m)
#define CLASSES(step, m)                                                                           \
    CLASSES_8(step, 1, m) CLASSES_8(step, 2, m) CLASSES_8(step, 3, m) CLASSES_8(step, 4, m)
#define METHODS_8(step, c, n)                                                                      \
    step(c, n##0) step(c, n##1) step(c, n##2) step(c, n##3) step(c, n##4) step(c, n##5)            \
        step(c, n##6) step(c, n##7)
#define METHODS(step, c)                                                                           \
    METHODS_8(step, c, 1) METHODS_8(step, c, 2) METHODS_8(step, c, 3) METHODS_8(step, c, 4)

#define CLASS(class, unused) METHODS(METHOD, class)
#define JOB(unused, method)                                                                        \
    static void job_##method(void)                                                                 \
    {                                                                                              \
        for (unsigned long x = 0; x < REPEATS; x++) {                                              \
            CLASSES(CALL, method)                                                                  \
        }                                                                                          \
    }
#define RUN(unused, method) job_##method();

CLASSES(CLASS, 0)
METHODS(JOB, 0)

int main(int argc, char **argv)
{
    unsigned long sum = 0;
    for (long round = 4 * (argc > 1 ? atol(argv[1]) : 1); round > 0; round--) {
        METHODS(RUN, 0)
    }
    for (int i = 0; i < 8; i++)
        sum = sum * 31 + state[i];
    printf("%lu\n", sum);
    return 0;
}
