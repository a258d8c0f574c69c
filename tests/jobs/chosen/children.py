"""Only a child process imports the module `late`, or calls `in_child`."""

import multiprocessing
import sys


def in_child():
    import late

    late.work()


if __name__ == "__main__":
    child = multiprocessing.get_context(sys.argv[1]).Process(target=in_child)
    child.start()
    child.join()
