#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 16 };

/* Pipes and the files of /proc do not tell their size. */
bool read_to_end(int file, size_t limit, Arena *arena, Bytes *contents)
{
    struct stat status;
    int cause = fstat(file, &status) == 0 && (size_t)status.st_size > limit ? EFBIG : 0;
    Buffer buffer = {0};
    for (ssize_t size = 1; size > 0 && !cause;) {
        size = read(file, buffer_extend(&buffer, READ_BYTES), READ_BYTES);
        buffer.size -= READ_BYTES - MAX(size, 0);
        cause = size < 0 ? errno : buffer.size > limit ? EFBIG : 0;
    }
    write_byte(&buffer, 0);
    *contents = buffer_finish(&buffer, arena);
    contents->size--;
    errno = cause;
    return !cause;
}

bool read_file(const char *path, size_t limit, Arena *arena, Bytes *contents)
{
    *contents = (Bytes){(const uint8_t *)"", 0};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (file < 0)
        return false;
    bool ok = read_to_end(file, limit, arena, contents);
    close(file);
    return ok;
}
