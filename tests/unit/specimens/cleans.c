/* Exits with 0 if ending a thread runs a cleanup, which takes C's own personality routine. */
#include <pthread.h>

static int cleaned;

static void clean(const int *value)
{
    cleaned = *value;
}

static void *work(void *argument)
{
    __attribute__((cleanup(clean), unused)) int value = 1;
    pthread_exit(argument);
}

int main(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL) || !cleaned;
}
