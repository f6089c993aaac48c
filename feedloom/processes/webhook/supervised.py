"""The sender as a server sees it, through all its restarts."""

import time

from feedloom import process
from feedloom.processes.child import ChildProcess
from feedloom.processes.supervised_process import SupervisedProcess, describe_exit


class SupervisedSender(SupervisedProcess):
    def _spawn(self) -> ChildProcess:
        return ChildProcess("feedloom.processes.webhook.sender_process", self._settings)

    def _on_exit(self, code: int) -> None:
        self.wait(time.monotonic())
        self._count_crash()
        self._back_off(describe_exit(code))

    def close(self) -> None:
        self.wait(time.monotonic() + process.STOP_SECONDS)
