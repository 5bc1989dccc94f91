"""Finds how long ago a frame was captured, whichever clock stamped it."""

from collections import deque

PLAUSIBLE_AGE_MS = (-50.0, 1000.0)
ARRIVALS_KEPT = 300  # few enough to follow the drift between the clocks


class CaptureClock:
    def __init__(self) -> None:
        self._delays_ms: deque[float] = deque(maxlen=ARRIVALS_KEPT)

    def age_ms(self, timestamp_ms: float, on_host_clock: bool, host_now_ms: float) -> float:
        delay_ms = host_now_ms - timestamp_ms
        if on_host_clock and PLAUSIBLE_AGE_MS[0] < delay_ms < PLAUSIBLE_AGE_MS[1]:
            return delay_ms
        # On the camera's own clock, the quickest arrival is the best estimate of the offset.
        if self._delays_ms and delay_ms - min(self._delays_ms) > PLAUSIBLE_AGE_MS[1]:
            self._delays_ms.clear()  # the counter wrapped, or the host's clock was set
        self._delays_ms.append(delay_ms)
        return delay_ms - min(self._delays_ms)
