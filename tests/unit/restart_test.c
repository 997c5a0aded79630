#include "live/restart.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "specimen.h"

typedef enum { PLAIN, LOW_WATER, LINES, TIMER, MANY, ONE_OF_MANY, ALL, ALL_WITH_CONTROL } Way;

static _Noreturn void sleep_in_call(Way way)
{
    char data[64], control[64];
    int ends[2], least = way == LOW_WATER ? 10 : 1;
    struct iovec piece = {data, sizeof data};
    struct mmsghdr messages[2] = {{.msg_hdr = {.msg_iov = &piece, .msg_iovlen = 1}}};
    struct termios settings = {.c_lflag = way == LINES ? ICANON : 0, .c_cc[VTIME] = 255};
    if (way == LINES || way == TIMER)
        openpty(&ends[1], &ends[0], NULL, &settings, NULL);
    else
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &least, sizeof least);
    messages[0].msg_hdr.msg_control = way == ALL_WITH_CONTROL ? control : NULL;
    for (;;)
        if (way == MANY || way == ONE_OF_MANY)
            recvmmsg(ends[0], messages, 2, way == MANY ? 0 : MSG_WAITFORONE, NULL);
        else if (way == ALL || way == ALL_WITH_CONTROL)
            (void)recvmsg(ends[0], &messages[0].msg_hdr, MSG_WAITALL);
        else if (read(ends[0], data, sizeof data) < 0)
            _exit(1);
}

static bool sleeps_in_input(pid_t pid)
{
    char text[8] = "";
    int file = procfs_open(pid, "syscall", O_RDONLY);
    expect(read(file, text, sizeof text - 1) > 0, "its call can be read");
    close(file);
    char *end;
    long number = strtol(text, &end, 10);
    return end != text && (number == SYS_read || number == SYS_recvmsg || number == SYS_recvmmsg);
}

static void knows_which_calls_would_show_a_stop(void **state)
{
    static const bool shows[] = {
        [LOW_WATER] = true, [TIMER] = true, [MANY] = true, [ALL_WITH_CONTROL] = true};
    (void)state;
    for (Way way = 0; way < COUNT(shows); way++) {
        pid_t pid = fork();
        if (pid == 0)
            sleep_in_call(way);
        while (!sleeps_in_input(pid))
            usleep(1000);
        Process process = {.memory = procfs_open(pid, "mem", O_RDONLY)};
        bool answer = stop_would_show(&(Thread){.process = &process, .tid = pid, .pid = pid});
        close(process.memory);
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        expect(answer == shows[way], "way %d", way);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(knows_which_calls_would_show_a_stop)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
