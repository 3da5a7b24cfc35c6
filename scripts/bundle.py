"""bundle.py WHEEL PREFIX PLATFORM FOLDER: adds the program's libraries, and their licences.

They come from the conda environment PREFIX. `auditwheel repair` can't do this. It never bundles
libstdc++, of which gRPC needs a newer one than manylinux_2_28 has, and it replaces a program
with a Python script, which changes the signals and the environment that a job inherits.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PRIVATE = "libexec/pathprof"  # Beside bin/. `pip install --target` would drop a folder in lib/.
WHEEL = sys.executable, "-m", "wheel"
NOTICE = """\
pathprof's libraries, in {folder}, are conda-forge's builds of the packages below, stripped and
with a new RPATH. Each package holds its recipe, which names its source. The folders here hold
their licences. A library can be replaced by another build with the same file name.
"""


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def libraries_of(program, prefix):
    """All that it loads, but for glibc."""
    listing = output_of("ldd", program, env=os.environ | {"LD_LIBRARY_PATH": str(prefix / "lib")})
    paths = (Path(os.path.normpath(path)) for path in re.findall(r"=> (/.*) \(0x", listing))
    return sorted(path for path in paths if path.is_relative_to(prefix))


def set_rpath(file, rpath):
    """Unlike a RUNPATH, it wins over an LD_LIBRARY_PATH that is meant for the job."""
    output_of("patchelf", "--remove-rpath", file)
    output_of("patchelf", "--force-rpath", "--set-rpath", rpath, file)


def add_library(library, folder):
    output_of(os.environ["STRIP"], "--strip-unneeded", "-o", folder / library.name, library)
    set_rpath(folder / library.name, "$ORIGIN")


def add_licences(package, prefix, folder):
    texts = Path(package["extracted_package_dir"], "info/licenses")
    if texts.is_dir():
        shutil.copytree(texts, folder)
    elif "GCC-exception" in package["license"]:
        (exception,) = (name for name in package["files"] if name.startswith("share/licenses/"))
        folder.mkdir()
        shutil.copy(prefix / exception, folder)
        shutil.copy("/usr/share/common-licenses/GPL-3", folder)
    elif package["license"] != "blessing":  # SQLite is in the public domain.
        sys.exit(f"error: {texts} is missing. Remove {prefix}, to have it installed again")


def add_notices(libraries, prefix, folder):
    notice = [NOTICE.format(folder=PRIVATE)]
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        owned = {prefix / name for name in package["files"]}
        if names := [library.name for library in libraries if library.resolve() in owned]:
            add_licences(package, prefix, folder / package["name"])
            notice.append("{name} {version} {build}: {license}".format_map(package))
            notice += (f"    {name}" for name in names)
    (folder / "LIBRARIES").write_text("\n".join(notice) + "\n")


def bundle(wheel, prefix, platform, destination):
    with tempfile.TemporaryDirectory() as scratch:
        output_of(*WHEEL, "unpack", "--dest", scratch, wheel)
        (root,) = Path(scratch).iterdir()
        program = root / f"{root.name}.data/scripts/pathprof"
        private = root / f"{root.name}.data/data" / PRIVATE
        private.mkdir(parents=True)

        output_of("patchelf", "--remove-rpath", program)  # The compiler adds its own.
        libraries = libraries_of(program, prefix)
        set_rpath(program, f"$ORIGIN/../{PRIVATE}")
        for library in libraries:
            add_library(library, private)
        add_notices(libraries, prefix, root / f"{root.name}.dist-info/licenses")

        output_of(*WHEEL, "pack", "--dest-dir", scratch, root)
        (packed,) = Path(scratch).glob("*.whl")
        name = output_of(*WHEEL, "tags", "--platform-tag", platform, packed).strip()
        destination.mkdir(exist_ok=True)
        shutil.move(packed.with_name(name), destination / name)


if __name__ == "__main__":
    wheel, prefix, platform, destination = sys.argv[1:]
    bundle(wheel, Path(prefix).resolve(), platform, Path(destination))
