/* Two threads each generate log-like text, compress it at several levels and check the round trip.
 * The threads are the driver's own, so libzstd need not be built with threading. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

enum { THREADS = 2, SIZE = 8 << 20, WORDS = 4096, WORD_MAX = 12 };

struct job {
    pthread_t thread;
    unsigned long state, packed, hash;
};

static unsigned below(struct job *job, unsigned limit)
{
    job->state = job->state * 6364136223846793005UL + 1;
    return (job->state >> 33) % limit;
}

static void generate(struct job *job, char *text)
{
    char words[WORDS][WORD_MAX] = {0};

    for (int w = 0; w < WORDS; w++)
        for (int i = 0, length = 2 + below(job, WORD_MAX - 2); i < length; i++)
            words[w][i] = 'a' + below(job, 1 + below(job, 26));
    for (char *p = text; p < text + SIZE;) {
        p += sprintf(p, "\n%08lu [%u]", (unsigned long)(p - text) / 50, below(job, 40));
        for (int left = 4 + below(job, 12); left > 0; left--) {
            *p++ = ' ';
            p = stpcpy(p, words[below(job, 1 + below(job, 1 + below(job, WORDS)))]);
        }
    }
}

static void *work(void *argument)
{
    static const struct {
        int level, size;
    } passes[] = {
        {1, SIZE}, {3, SIZE}, {5, SIZE}, {7, SIZE}, {9, SIZE / 2}, {13, SIZE / 8}, {17, SIZE / 8},
    };
    struct job *job = argument;
    size_t bound = ZSTD_compressBound(SIZE);
    char *text = malloc(SIZE + 1024), *packed = malloc(bound), *back = malloc(SIZE);

    generate(job, text);
    for (size_t i = 0; i < sizeof passes / sizeof *passes; i++) {
        size_t size = passes[i].size,
               length = ZSTD_compress(packed, bound, text, size, passes[i].level);
        for (int round = 0; round < 3; round++)
            if (ZSTD_isError(length) || ZSTD_decompress(back, SIZE, packed, length) != size ||
                memcmp(text, back, size) != 0) {
                fputs("zstd: round trip failed\n", stderr);
                exit(1);
            }
        job->packed += length;
        for (size_t at = 0; at < length; at += 61)
            job->hash = job->hash * 1000003 + (unsigned char)packed[at];
    }
    free(text), free(packed), free(back);
    return NULL;
}

int main(int argc, char **argv)
{
    struct job jobs[THREADS] = {0};

    if (argc != 2) {
        fputs("usage: zstd SEED\n", stderr);
        return 2;
    }
    for (int i = 0; i < THREADS; i++) {
        jobs[i].state = atol(argv[1]) + i;
        pthread_create(&jobs[i].thread, NULL, work, &jobs[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(jobs[i].thread, NULL);
        printf("%lu %016lx\n", jobs[i].packed, jobs[i].hash);
    }
    return 0;
}
