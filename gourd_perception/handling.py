"""What the planner has done with a fruit."""

from dataclasses import dataclass

from gourd_perception.frame import NANOSECONDS
from gourd_perception.fruit import Outcome

CARRIED_NS = 30 * NANOSECONDS  # for which a picked fruit is expected in the gripper


@dataclass
class Handling:
    """Times are frame stamps."""

    outcome: Outcome | None = None
    failures: int = 0
    reported_ns: int = 0
    claimed_until_ns: int | None = None
    carried: bool = False  # it was picked a moment ago, and may still be in view
    double_of: int = 0  # it turned up while that like fruit was in hand, and may be the same
    doubted_at_m: float = 0.0  # the camera's odometer then

    @property
    def in_hand(self) -> bool:
        return self.carried or self.claimed_until_ns is not None

    @property
    def touched(self) -> bool:
        return self.in_hand or self.outcome is not None

    def report(self, outcome: Outcome, attempt: int, offered: bool, now_ns: int) -> None:
        """Without the `attempt`'s number, a failure is a new one only if the fruit was `offered` again."""
        repeated = attempt <= self.failures if attempt else self.outcome is Outcome.FAILURE and not offered
        settled = self.outcome is Outcome.SUCCESS or (
            self.outcome is Outcome.SKIP and outcome is not Outcome.SUCCESS
        )
        if settled or (outcome is Outcome.FAILURE and repeated):
            return
        self.outcome, self.reported_ns, self.claimed_until_ns = outcome, now_ns, None
        self.failures += outcome is Outcome.FAILURE
        self.carried = outcome is Outcome.SUCCESS

    def lapse(self, now_ns: int, rewound: bool) -> None:
        """Ends a claim or a carry whose time is up."""
        if self.claimed_until_ns is not None and self.claimed_until_ns < now_ns:
            self.claimed_until_ns = None
        self.carried &= not rewound and now_ns - self.reported_ns < CARRIED_NS
