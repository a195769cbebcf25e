"""All that differs between versions of ansible-core. Each module has what changed with its version."""

from __future__ import annotations

from .base import NUMBERS, Core

CORE: Core
if NUMBERS >= (2, 22):
    from .since_2_22 import Since222

    CORE = Since222()
elif NUMBERS >= (2, 21):
    from .since_2_21 import Since221

    CORE = Since221()
elif NUMBERS >= (2, 19):
    from .since_2_19 import Since219

    CORE = Since219()
else:
    from .since_2_14 import Since214

    CORE = Since214()
