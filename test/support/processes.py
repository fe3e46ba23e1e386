"""Subprocesses whose output a test can read."""

import signal
import subprocess
import time
from contextlib import suppress

import psutil


class LoggedProcess(subprocess.Popen):
    """A process whose standard output and error go to the file `log_path`."""

    def __init__(self, arguments, log_path):
        self.log_path = log_path
        with log_path.open("w") as log:
            command = [str(argument) for argument in arguments]
            super().__init__(command, stdout=log, stderr=log, start_new_session=True)

    @property
    def output(self):
        return self.log_path.read_text()

    def wait_for_exit(self, expected_code=0, timeout=180):
        """Assert an exit with `expected_code` and no traceback, and return the output."""
        assert self.wait(timeout) == expected_code, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def wait_until(self, condition, timeout=90):
        """Return the first true result of `condition`. Fail if the process exits before that."""
        deadline = time.monotonic() + timeout
        while True:
            is_running = self.poll() is None
            if result := condition():
                return result
            assert is_running and time.monotonic() < deadline, self.output
            time.sleep(0.02)

    def wait_for_output(self, text, timeout=90):
        self.wait_until(lambda: text in self.output, timeout)

    def kill_tree(self):
        """Send SIGKILL to this process and its descendants, and wait until all have exited.

        Each node has a separate session, so a signal to the process group would miss it.
        """
        if self.poll() is not None:
            return
        self.send_signal(signal.SIGSTOP)  # so that the supervisor cannot restart a killed runner
        root = psutil.Process(self.pid)
        processes = [*root.children(recursive=True), root]
        # All are stopped first, so that none can react to the exit of another.
        for signal_number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal_number)
        self.wait()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.005)
