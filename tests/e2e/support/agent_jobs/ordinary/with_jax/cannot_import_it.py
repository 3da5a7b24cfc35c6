import sys

sys.modules["jaxlib"] = None

import jax  # noqa: E402, F401
