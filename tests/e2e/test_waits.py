"""To the kernel a stop is a signal, but no system call may show that hone stopped its thread."""
import contextlib
import ctypes
import errno
import fcntl
import os
import select
import signal
import socket
import struct
import subprocess
import tty
from pathlib import Path

import pytest

import live
from harness import compile_program, finish, started
from live import PATIENCE, attached, read_line, wait_until
from tooling import RESULT, compile_tool, tool_flags

SIZE, MILLISECONDS = 1 << 20, 400  # as in waiter.c
PATTERN = (bytes(range(251)) * (SIZE // 251 + 1))[:SIZE]
WRITE, FUTEX, EPOLL_WAIT, PPOLL = 1, 202, 232, 271
DAY = 86400 * 1000
tgkill = ctypes.CDLL(None).tgkill


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("waiter") / "waiter", "waiter.c", "-pthread",
                           "-fexceptions")


class Files:
    """Makes descriptors. Of a pair, the first is for the program."""

    def __init__(self, stack):
        self.stack = stack

    def keep(self, *files):
        numbers = [each if isinstance(each, int) else each.detach() for each in files]
        for number in numbers:
            self.stack.callback(os.close, number)
        return numbers

    def close(self, number):
        """Its number stays taken."""
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), number)

    def pipe(self):
        return self.keep(*reversed(os.pipe()))

    def terminal(self):
        master, slave = os.openpty()
        tty.setraw(slave)
        return self.keep(slave, master)

    def unix(self):
        near, far = socket.socketpair()
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 15)
        return self.keep(near, far)

    def tcp(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
            near = socket.create_connection(server.getsockname())
            near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 17)
            return self.keep(near, server.accept()[0])

    def full_server(self):
        """Its port and descriptor. It answers no other client until it has accepted one."""
        server = socket.create_server(("127.0.0.1", 0), backlog=0)
        self.keep(socket.create_connection(server.getsockname()))
        assert select.select([server], [], [], PATIENCE)[0]
        return server.getsockname()[1], *self.keep(server)


@pytest.fixture
def files():
    with contextlib.ExitStack() as stack:
        yield Files(stack)


def as_socket(file):
    return socket.socket(fileno=os.dup(file))


def with_timeout(file, milliseconds):
    with as_socket(file) as each:
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            each.setsockopt(socket.SOL_SOCKET, option,
                            struct.pack("ll", milliseconds // 1000, milliseconds % 1000 * 1000))
    return file


class Waiter:
    def __init__(self, hone, process, jobs, pid):
        self.hone, self.process, self.pid, self.jobs = hone, process, pid, jobs
        self.threads = [each for each in map(int, live.threads_of(self.pid)) if each != self.pid]
        self.lines = {}

    def call_of(self, thread):
        word = Path(f"/proc/{thread}/syscall").read_text().split()[0]
        return int(word) if word.isdigit() and live.status_field(thread, "State") == "S" else None

    def await_sleep(self, *calls):
        for thread in self.threads:
            wait_until(lambda: (call := self.call_of(thread)) not in (None, FUTEX)
                       and (not calls or call in calls), "each thread sleeps in its call")

    def visit(self, mode="exact"):
        """Stops every thread at least twice."""
        live.visit(self.hone, self.pid, mode, 0.01, "--module", "waiter")

    def signal(self, number):
        for thread in self.threads:
            assert tgkill(self.pid, thread, number) == 0

    def take_line(self):
        job, result, milliseconds, state = read_line(self.process.stdout).split()
        assert state == "intact", job
        self.lines[job] = int(result), int(milliseconds)

    def has_finished(self):
        while select.select([self.process.stdout], [], [], 0)[0]:
            self.take_line()
        return len(self.lines) == len(self.jobs)

    def results(self):
        while len(self.lines) < len(self.jobs):
            self.take_line()
        return [self.lines[job][0] for job in self.jobs]


@pytest.fixture
def waiter(hone, program):
    """Starts the program, with pairs of a call and a descriptor."""
    def start(*jobs, **options):
        names = [f"{name}:{file}" for name, file in jobs]
        process = stack.enter_context(started(program, *names, stdin=subprocess.PIPE,
                                              pass_fds=[file for _, file in jobs], **options))
        early = []
        while (line := read_line(process.stdout)) != "started\n":
            assert line
            early.append(line.split())
        made = Waiter(hone, process, names, process.pid)
        made.lines = {job: (int(result), int(time)) for job, result, time, _ in early}
        return made
    with contextlib.ExitStack() as stack:
        yield start


def take(file, size):
    data = b""
    while len(data) < size:
        assert select.select([file], [], [], PATIENCE)[0]
        data += os.read(file, size - len(data))
    return data


def give(file, data):
    with open(file, "wb", closefd=False) as stream:
        stream.write(data)


@pytest.mark.parametrize("mode", ["exact", "burst"])
def test_blocked_output_is_completed(waiter, files, mode):
    cases = [(call, *make()) for make, calls in [
        (files.pipe, ["write", "writev"]), (files.terminal, ["write", "writev"]),
        (files.unix, ["write", "writev", "send", "sendmsg", "sendfile", "splice"]),
        (files.tcp, ["write", "writev", "send", "sendmsg", "sendfile", "splice"]),
    ] for call in calls]
    process = waiter(*((call, near) for call, near, _ in cases))
    for part in (PATTERN[:SIZE // 4], PATTERN[SIZE // 4:]):
        process.await_sleep()
        process.visit(mode)
        assert not process.has_finished() and not process.lines
        assert all(take(far, len(part)) == part for _, _, far in cases)
    assert process.results() == [SIZE] * len(cases)


def test_input_that_waits_for_all_is_completed(waiter, files):
    cases = [(call, *make()) for make in (files.unix, files.tcp) for call in ("recv", "recvmsg")]
    peeking, events = files.tcp(), files.unix()
    for _, _, far in [*cases, (None, *peeking)]:
        give(far, PATTERN[:1000])
    process = waiter(*((call, near) for call, near, _ in cases), ("recv_peek", peeking[0]),
                     ("events", events[0]))
    for part in (PATTERN[1000:SIZE * 3 // 4], PATTERN[SIZE * 3 // 4:]):
        process.await_sleep()
        process.visit()
        assert not process.has_finished() and not process.lines
        for _, _, far in cases:
            give(far, part)
    give(peeking[1], PATTERN[1000:2000])
    give(events[1], b"x")
    assert process.results() == [SIZE] * len(cases) + [2000, 2]


def test_a_descriptor_is_sent_once(waiter, files):
    near, far = files.unix()
    process = waiter(("descriptor", near))
    process.await_sleep()
    process.visit()
    assert not process.has_finished()
    data, count = b"", 0
    with as_socket(far) as peer:
        while len(data) < SIZE:
            part, descriptors, _, _ = socket.recv_fds(peer, SIZE, 4)
            data, count = data + part, count + len(files.keep(*descriptors))
    assert (data, count, process.results()) == (PATTERN, 1, [SIZE])


def test_calls_that_never_block_are_completed(waiter, files):
    zero, other_zero, random = files.keep(*(os.open(f"/dev/{name}", os.O_RDONLY)
                                            for name in ("zero", "zero", "urandom")))
    process = waiter(("busy_read", zero), ("busy_readv", other_zero), ("busy_read", random),
                     ("busy_getrandom", zero), ("busy_sendfile", zero), ("busy_copy", zero))
    for _ in range(2):
        process.visit()
    print("rest", file=process.process.stdin, flush=True)
    assert process.results() == [SIZE] * 6


def test_a_peer_that_goes_away_leaves_the_usual_result(waiter, files):
    """Sockets give the count so far with no SIGPIPE, and keep an error for the next call."""
    pairs = [files.unix(), files.tcp(), files.unix(), files.tcp()]
    for _, far in pairs[2:]:
        give(far, PATTERN[:1000])
    give(pairs[3][0], b"unread, so that closing resets the connection")
    writers = waiter(("write", pairs[0][0]), ("sendmsg", pairs[1][0]), ("recv", pairs[2][0]))
    reader = waiter(("recv", pairs[3][0]), env={"EXPECT_RESET": 1})
    for process in (writers, reader):
        process.await_sleep()
        process.visit()
        assert not process.has_finished() and not process.lines
    for _, far in pairs:
        files.close(far)
    *sent, received = writers.results()
    assert all(0 < each < SIZE for each in sent) and [received] == reader.results() == [1000]


def test_a_broken_pipe_still_raises_its_signal(waiter, files):
    near, far = files.pipe()
    process = waiter(("write", near))
    process.await_sleep()
    process.visit()
    files.close(far)
    assert process.process.wait(PATIENCE) == -signal.SIGPIPE


def test_a_handler_still_cuts_a_call_short(waiter, files):
    near, _ = files.pipe()
    with select.epoll() as events:
        process = waiter(("write", near), ("epoll_day", events.fileno()),
                         ("read", with_timeout(files.unix()[0], DAY)))
    process.await_sleep()
    process.visit()
    process.await_sleep(PPOLL, EPOLL_WAIT)
    process.signal(signal.SIGUSR1)
    assert process.results() == [fcntl.fcntl(near, fcntl.F_GETPIPE_SZ), -errno.EINTR, -errno.EINTR]


def test_a_thread_can_be_cancelled_in_the_rest_of_its_call(waiter, files):
    near, _ = files.pipe()
    process = waiter(("cleanup", near))
    process.await_sleep(WRITE)
    process.visit()
    process.await_sleep(PPOLL)
    assert live.ask(process.process, "cancel") == f"unwound {near}\n"
    assert read_line(process.process.stdout) == "joined\n"


def test_stops_do_not_nest_and_hone_may_die(hone, waiter, files):
    """A signal that the program ignores stops a traced thread, and cuts its call short too."""
    near, far = files.pipe()
    process = waiter(("write", near))
    (thread,) = process.threads
    process.await_sleep()
    call, stack_pointers = Path(f"/proc/{thread}/syscall"), set()
    with attached(hone, process.pid, "exact", "--module", "waiter") as tracer:
        process.await_sleep(PPOLL)
        for _ in range(20):
            process.signal(signal.SIGURG)
            wait_until(lambda: not int(live.status_field(thread, "SigPnd"), 16), "it has arrived")
            words = wait_until(lambda: (words := call.read_text().split())[0] == str(PPOLL)
                               and words, "the thread sleeps again")
            stack_pointers.add(words[-2])
        tracer.kill()
        finish(tracer, -signal.SIGKILL)
    assert len(stack_pointers) == 1
    assert take(far, SIZE) == PATTERN and process.results() == [SIZE]


def test_timeouts_expire_under_a_stream_of_stops(waiter, files):
    def timed(file):
        return with_timeout(file, MILLISECONDS)

    port, _ = files.full_server()
    client, server = files.keep(socket.socket(), socket.create_server(("127.0.0.1", 0)))
    half, other_half = files.tcp()
    give(other_half, PATTERN[:1000])
    cases = [("epoll_wait", 0, 0), ("epoll_pwait", 0, 0), ("epoll_pwait2", 0, 0),
             ("sigtimedwait", 0, -errno.EAGAIN), ("semtimedop", 0, -errno.EAGAIN),
             ("io_uring", 0, -errno.ETIME), ("events_timed", files.unix()[0], 1),
             ("read", timed(files.unix()[0]), -errno.EAGAIN),
             ("recvmsg", timed(files.tcp()[0]), -errno.EAGAIN), ("recv", timed(half), 1000),
             ("accept", timed(server), -errno.EAGAIN),
             ("connect", timed(client), -errno.EINPROGRESS)]
    process = waiter(*(case[:2] for case in cases), env={"PORT": port})
    wait_until(lambda: process.visit() or process.has_finished(), "all timeouts have expired")
    assert process.results() == [result for _, _, result in cases]
    # A socket counts in ticks of the kernel's clock.
    assert min(time for _, time in process.lines.values()) >= MILLISECONDS - 10


def test_waits_with_timeouts_still_succeed(waiter, files):
    port, server = files.full_server()
    (client,), reading, writing, watched = (files.keep(socket.socket()), files.unix(), files.tcp(),
                                            files.unix())
    with select.epoll() as events:
        events.register(watched[0], select.EPOLLIN)
        process = waiter(("connect", with_timeout(client, DAY)), ("epoll_day", events.fileno()),
                         ("read", with_timeout(reading[0], DAY)),
                         ("send", with_timeout(writing[0], DAY)), env={"PORT": port})
    process.await_sleep()
    process.visit()
    assert not process.has_finished() and not process.lines
    with as_socket(server) as listener:
        files.keep(listener.accept()[0])
    give(watched[1], b"x")
    give(reading[1], b"abc")
    assert take(writing[1], SIZE) == PATTERN and process.results() == [0, 1, 3, SIZE]


def test_a_tool_sees_one_whole_call(hone, program, files):
    near, far = files.pipe()
    flags = tool_flags(compile_tool("event_log.so", "event_log.c"), ["calls"])
    with started(hone.path, "run", *flags, "--module", "waiter", "--", program, f"write:{near}",
                 stdin=subprocess.PIPE, pass_fds=[near]) as tracer:
        assert read_line(tracer.stdout) == "started\n"
        process = Waiter(hone, tracer, [f"write:{near}"], *live.children_of(tracer.pid))
        process.await_sleep(WRITE)
        process.signal(signal.SIGURG)
        process.await_sleep(PPOLL)
        assert take(far, SIZE) == PATTERN and process.results() == [SIZE]
        finish(tracer)
    events = [(kind, int(rest[0]), int(rest[1]))
              for kind, thread, *rest in map(str.split, Path(RESULT).read_text().splitlines())
              if kind in ("call", "return") and thread == "1"]
    assert events[events.index(("call", WRITE, near)) + 1] == ("return", WRITE, SIZE)
    assert PPOLL not in [number for _, number, _ in events]
