"""A wrapper for a service, under which root is held to a file's permissions as any user is."""

import os

_WITHOUT_OVERRIDE = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
OBEYING_PERMISSIONS = _WITHOUT_OVERRIDE if os.geteuid() == 0 else []
