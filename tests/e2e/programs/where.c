/* Says whether a hot function runs within its file's code: in a library, which is this file with
 * -DLIBRARY, and then in the program. */
#include <stdio.h>

extern __attribute__((visibility("hidden"))) const char __ehdr_start[], __etext[];

void in_library(void);

static __attribute__((noinline, used)) const char *place_of_call(void)
{
    const char *volatile place = __builtin_return_address(0);
    return place;
}

static __attribute__((noinline, used)) void say_where(const char *name)
{
    const char *place = NULL;
    for (int i = 0; i < 1000000; i++)
        place = place_of_call();
    printf("%s %s\n", name, place >= __ehdr_start && place < __etext ? "stayed" : "moved");
}

#ifdef LIBRARY
void in_library(void)
{
    say_where("library");
}
#else
int main(void)
{
    in_library();
    say_where("program");
    return 0;
}
#endif
