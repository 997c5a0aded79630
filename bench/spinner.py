"""A process to attach to. For each line of input it prints its longest stall since the last.

One thread spins on the clock and the other waits for input. A second spinner would show the
interpreter's own 5 ms time slices as stalls.
"""
import ctypes
import os
import sys
import threading
import time

PR_SET_PTRACER = 0x59616D61


def listen(requests: list[None]) -> None:
    for _ in sys.stdin:
        requests.append(None)


def main() -> None:
    # Where Yama lets only ancestors trace, this admits the benchmark's other children.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(os.getppid()))
    requests: list[None] = []
    listener = threading.Thread(target=listen, args=[requests])
    listener.start()
    longest, last = 0.0, time.monotonic()
    while listener.is_alive():
        asked = bool(requests)  # Before the clock is read, so that no earlier stall is left out.
        now = time.monotonic()
        longest, last = max(longest, now - last), now
        if asked:
            requests.pop()
            print(longest, flush=True)
            longest, last = 0.0, time.monotonic()


if __name__ == "__main__":
    main()
