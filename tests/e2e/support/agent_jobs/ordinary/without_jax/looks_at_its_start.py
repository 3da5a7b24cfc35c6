import sys

print(sorted(name for name in sys.modules if not name.startswith(("pathprof", "sitecustomize"))))

import traceback  # noqa: E402
import warnings  # noqa: E402

print(sys.orig_argv)
traceback.print_stack()
warnings.warn("whose line is this?", stacklevel=2)
