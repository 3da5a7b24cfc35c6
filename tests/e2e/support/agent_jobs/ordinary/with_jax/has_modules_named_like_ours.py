import os
import sys

os.mkdir("lib")
sys.path.insert(0, "lib")
for name in "queue", "resource", "stringprep":
    with open(f"lib/{name}.py", "w") as file:
        file.write("print('importing', __name__)")

import queue  # noqa: E402

from common import warm_up  # noqa: E402

warm_up()
print(sys.modules["queue"] is queue, __import__("resource"), __import__("stringprep"))
