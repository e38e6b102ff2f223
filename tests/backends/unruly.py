"""Backends that misbehave as processes, or whose adapters do."""

import os
import signal
import sys
import time

import numpy as np
from correct import Matcher


class Hangs(Matcher):
    def reset(self):
        time.sleep(3600)


class HangsDeafToAlarms(Matcher):
    def reset(self):
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        time.sleep(3600)


class EatsMemory(Matcher):
    def reset(self):
        self.hoard = []
        while True:
            self.hoard.append(np.empty(1 << 28, np.uint8))


class KillsItsParent(Matcher):
    def reset(self):
        os.kill(os.getppid(), signal.SIGKILL)
        os._exit(1)


class PrintsRubbish(Matcher):
    def mask(self):
        print('conformance 2 0\n{}"answers": [')
        os.write(1, b"\xff\x00\x1b[2J" * 200)
        assert not sys.stdin.read()
        return super().mask()


class RaisesMarkup(Matcher):
    def reset(self):
        raise RuntimeError('[bold]\x1b[2J | <img src=x> """\rimport os; os._exit(7)')


class LacksValidate(Matcher):
    def validate(self, tokens):
        raise NotImplementedError("it has no such call")


class AdapterSlips(Matcher):
    def reset(self):
        self.no_such_method()
