"""One thread computes without a pause, and so holds up another that has little to do."""

import threading
import time


def crunch(done: threading.Event) -> None:
    while not done.is_set():
        sum(range(100_000))


def serve() -> None:
    for _ in range(60):
        time.sleep(0.001)


done = threading.Event()
thread = threading.Thread(target=crunch, args=[done])
thread.start()
serve()
done.set()
thread.join()
