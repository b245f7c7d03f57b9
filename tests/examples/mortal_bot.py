"""Runs the payout bot for each line of stdin, and SIGKILLs it at the point that the line names.

A point lies before and after every step of the fence, every RPC call and the cursor's write.
"""

import os
import runpy
import signal
import sys
from itertools import count

from reeflog.delivery.cursor import CursorFile
from reeflog.fence import Fence


def mortal(step, is_fatal):
    def run(*arguments):
        if is_fatal():
            os.kill(os.getpid(), signal.SIGKILL)
        result = step(*arguments)
        if is_fatal():
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    return run


def live(bot, fatal_point):
    points = count(1)
    steps = ("reserve", "prepare", "dispatch", "finish", "acknowledge")
    for owner, name in [
        *((Fence, step) for step in steps),
        (bot["Bot"], "rpc"),
        (CursorFile, "write"),
    ]:
        setattr(owner, name, mortal(getattr(owner, name), lambda: next(points) == fatal_point))
    bot["main"].__globals__["POLL_S"] = 0
    bot["main"](*sys.argv[2:])


if __name__ == "__main__":
    bot = runpy.run_path(sys.argv[1])
    for line in sys.stdin:
        if (child := os.fork()) == 0:  # Forked, so that each life costs no imports.
            live(bot, int(line))
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
