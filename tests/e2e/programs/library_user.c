/* library_user [LIBRARY] - calls library_step() 1,000 times in each of three threads. It takes the
 * function from LIBRARY with dlopen, or else from the library that it was linked with. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum { CALLS = 1000 };

__attribute__((weak)) unsigned library_step(unsigned value);

static unsigned (*step)(unsigned);

static __attribute__((noinline, used)) unsigned user_step(unsigned value)
{
    return step(value) + 1;
}

static void *add_up(void *sum)
{
    for (unsigned i = 0; i < CALLS; i++)
        *(unsigned *)sum += user_step(i);
    return NULL;
}

int main(int argc, char **argv)
{
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    step = library ? (unsigned (*)(unsigned))dlsym(library, "library_step") : library_step;
    if (!step)
        return 1;
    pthread_t first, second;
    unsigned sums[3] = {0};
    pthread_create(&first, NULL, add_up, &sums[0]);
    pthread_create(&second, NULL, add_up, &sums[1]);
    add_up(&sums[2]);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    printf("%u %u %u\n", sums[0], sums[1], sums[2]);
    return 0;
}
