"""Where things are."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[4]
BINARY = Path(os.environ.get("PATHPROF_BINARY", ROOT / "build/pathprof")).resolve()
JOB_PYTHON = os.environ.get("PATHPROF_JOB_PYTHON", sys.executable)  # To try another JAX.
DEMO = ROOT / "demo/train.py"
SHARED = ROOT.parent / "shared/data"  # Sample files that the project doesn't ship; may be absent.
