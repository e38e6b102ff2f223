"""What bounds the time of a run on a build that hangs."""

import math
from dataclasses import dataclass

from ..core.check_result import Obstacle, timed_out


@dataclass
class Patience:
    """Shared by a target's campaigns. It starts to run out once a hang has failed the gate."""

    left: float = math.inf  # cases that may still run out of time or memory
    is_running_out: bool = False

    @property
    def obstacle(self) -> Obstacle | None:
        if self.left > 0:
            return None
        return timed_out("its search was cut short, since it keeps hanging")
