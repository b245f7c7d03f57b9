"""Signals, as flags that a loop looks at between two steps."""

import signal


class Signals:
    def __init__(self) -> None:
        self.stopping = False
        self._hung_up = False
        signal.signal(signal.SIGTERM, self._stop)
        signal.signal(signal.SIGINT, self._stop)
        signal.signal(signal.SIGHUP, self._hang_up)

    def take_hangup(self) -> bool:
        hung_up, self._hung_up = self._hung_up, False
        return hung_up

    def _stop(self, *_: object) -> None:
        self.stopping = True

    def _hang_up(self, *_: object) -> None:
        self._hung_up = True
