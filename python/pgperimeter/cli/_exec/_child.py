"""The command's process. It shares our terminal, gets our signals, and gives us its exit status."""

import os
import shutil
import signal
import subprocess
import sys
from math import inf
from typing import NoReturn

import click

_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class _NotFound(click.ClickException):
    exit_code = 127  # as a shell's


class _CannotRun(click.ClickException):
    exit_code = 126


class Child:
    """Made early, so that a mistyped program is named before anything is started for it."""

    def __init__(self, program: str) -> None:
        if not shutil.which(program) and os.sep not in program:
            raise _NotFound(f"{program}: command not found")
        self._process: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []

    @property
    def has_run(self) -> bool:
        """Whether there is an exit status to keep."""
        return self._process is not None

    def run(self, command: list[str], environment: dict[str, str]) -> None:
        """Wait for it to end. Signals that come later are dropped, so that its last calls are booked."""
        for number in _PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, which the child inherits
                signal.signal(number, self._pass_on)
        try:
            self._process = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            kind = _NotFound if isinstance(error, FileNotFoundError) else _CannotRun
            raise kind(f"{command[0]}: {error.strerror}") from None
        for early in self._early:
            self._process.send_signal(early)
        self._process.wait(inf)  # which polls, so a signal that came just before the wait is passed on too

    def exit_likewise(self) -> NoReturn:
        """End with its status, or as a shell reports a signal."""
        assert self._process
        status = self._process.returncode
        if status == -signal.SIGINT:  # a shell's loop stops only for a command that died of Ctrl-C
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        sys.exit(status if status >= 0 else 128 - status)

    def _pass_on(self, number: int, _: object) -> None:
        if self._process is None:
            self._early.append(number)
        elif number not in _FROM_THE_KEYBOARD or not _has_the_keyboard():  # then it has had its own
            self._process.send_signal(number)


def _has_the_keyboard() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
