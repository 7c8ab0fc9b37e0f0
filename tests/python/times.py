"""Spends its time in known shares."""

import threading
import time


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i * i for i in range(2000))


def light():
    burn(0.2)


def heavy():
    burn(0.6)


def wait(event):
    event.wait()


done = threading.Event()
waiter = threading.Thread(target=wait, args=[done])
waiter.start()
light()
heavy()
done.set()
waiter.join()
