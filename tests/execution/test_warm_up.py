"""What a shim does while it waits must not reach the run that it then gets."""

import subprocess
import sys

PROGRAM = """
import os, signal, sys
from harness.execution.shim.warm_up import warm_up

def state():
    return sorted(os.listdir("/dev/fd")), [signal.getsignal(n) for n in signal.Signals]

started, before = [], state()
sys.addaudithook(lambda event, args: event == "subprocess.Popen" and started.append(args[0]))
warm_up()
assert started == ["/bin/sh"]
assert state() == before
assert signal.set_wakeup_fd(-1) == -1
"""


def test_it_starts_a_process_and_leaves_no_file_descriptor_or_signal_handler(tmp_path):
    subprocess.run([sys.executable, "-Werror", "-c", PROGRAM], cwd=tmp_path, check=True)
    assert not any(tmp_path.iterdir())
