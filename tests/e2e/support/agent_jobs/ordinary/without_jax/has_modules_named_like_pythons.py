import os
import sys

os.mkdir("lib")
sys.path.insert(0, "lib")
for name in "logging", "random", "queue", "json", "socket", "ctypes", "struct", "typing":
    with open(f"lib/{name}.py", "w") as file:
        file.write("OWN = True")
    sys.path_importer_cache.clear()
    print(name, hasattr(__import__(name), "OWN"))
