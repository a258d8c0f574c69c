"""Three steps, each with two calls of a chosen function, a full collection and some CPU work."""

import gc
import time

import steptrace


def spin():
    until = time.thread_time() + 0.1
    while time.thread_time() < until:
        for _ in range(100_000):
            pass


def prepare():
    time.sleep(0.01)


def main():
    gc.disable()
    gc.collect()
    steptrace.step()
    for _ in range(3):
        for _ in range(2):
            prepare()  # call
        for _ in range(50):
            cycle = []
            cycle.append(cycle)
        del cycle
        gc.collect()
        spin()
        steptrace.step()


main()
