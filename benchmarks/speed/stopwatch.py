"""Run a command, then add a line to its output: wall seconds, CPU seconds and peak megabytes.

A process inherits its parent's peak memory as its own, so commands start from this small one.
"""

import os
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    _, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    wall = time.perf_counter() - began
    print(f"\n{wall} {used.ru_utime + used.ru_stime} {used.ru_maxrss * 1024 / 1e6}")
    sys.exit(os.waitstatus_to_exitcode(status))
