# shellcheck shell=bash
# Finding a Python with JAX. Nothing is ever installed into one of the user's own.

JAX_VERSION=0.10.2
# Older ones for the agent's tests. Each has a Python of its own, so that those are covered too.
declare -A OLD_JAX_PYTHONS=([0.4.38]=3.11 [0.6.2]=3.10 [0.7.2]=3.12 [0.9.0]=3.13)
NEWEST_PYTHON=3.14 JAX_FOR_NEWEST_PYTHON=0.9.0 # For the recorder's stress test.
TEST_PACKAGES=(
    fastapi google-cloud-storage grpcio ipykernel jsonschema mypy nbclient pip protobuf pytest
    pytest-xdist pyyaml ruff selenium setuptools uvicorn wheel
)
LIBRARIES=(equinox flax numpyro optax orbax-checkpoint)
KERAS_NEEDS=(h5py namex optree rich) # Beyond what those bring.

# has_packages PYTHON PACKAGE...: those, and a JAX that has all the profiler's options.
has_packages() {
    "$1" - "${@:2}" 2>/dev/null <<'END'
import re, sys
from importlib.metadata import version

for package in "jaxlib", *sys.argv[1:]:
    version(package)
sys.exit([int(part) for part in re.findall(r"\d+", version("jax"))] < [0, 9, 2])
END
}

# use_python PACKAGE...: sets PYTHON to one that has JAX and those packages.
use_python() {
    local own=$CACHE/python
    for PYTHON in python3 python "$own/bin/python"; do
        if has_packages "$PYTHON" "$@"; then
            PYTHON=$("$PYTHON" -c 'import sys; print(sys.executable)')
            return
        fi
    done
    if have micromamba && [[ ! -e $own/pyvenv.cfg ]]; then
        step "Installing JAX${1+ and the test tools} in $own (about 1 GB, once)" \
            conda_install "$own" python=3.12 "jax=$JAX_VERSION" "jaxlib=$JAX_VERSION=cpu*" "$@"
    else
        [[ -x $own/bin/pip ]] || make_venv "$own"
        step "Installing JAX${1+ and the test tools} in $own (about 600 MB, once)" \
            "$PYTHON" -m pip install "jax==$JAX_VERSION" "$@"
    fi
}

make_venv() {
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "JAX $JAX_VERSION needs Python 3.11 or later: put one on PATH, or install micromamba"
    step "Making a Python environment in $1" python3 -m venv "$1"
}

use_test_python() {
    use_python "${TEST_PACKAGES[@]}"
}

# use_old_jax VERSION [PYTHON_VERSION]: sets JOB_PYTHON to one that has that JAX, and nothing else.
use_old_jax() {
    local own=$CACHE/jax-$1${2+-python-$2}
    JOB_PYTHON=$own/bin/python
    "$JOB_PYTHON" -c 'from importlib.metadata import version; version("jax")' 2>/dev/null ||
        step "Installing JAX $1 in $own (about 700 MB, once)" \
            conda_install "$own" "python=${2-${OLD_JAX_PYTHONS[$1]-3.12}}" "jax=$1" "jaxlib=$1=cpu*"
}

# Exports PATHPROF_LIBRARY_PYTHON: one for the jobs that are written with libraries on top of JAX.
use_libraries() {
    local own=$CACHE/libraries
    export PATHPROF_LIBRARY_PYTHON=$own/bin/python
    has_packages "$PATHPROF_LIBRARY_PYTHON" "${LIBRARIES[@]}" ||
        step "Installing ${LIBRARIES[*]} in $own (about 1 GB, once)" \
            conda_install "$own" python=3.11 "jax=$JAX_VERSION" "jaxlib=$JAX_VERSION=cpu*" "${LIBRARIES[@]}"
    has_packages "$PATHPROF_LIBRARY_PYTHON" keras "${KERAS_NEEDS[@]}" ||
        step "Installing keras in $own (once)" install_keras "$own"
}

# Keras comes without its dependencies, so that solving for them can't change JAX or its libraries.
install_keras() {
    conda_install "$1" --no-deps keras && conda_install "$1" --freeze-installed "${KERAS_NEEDS[@]}"
}

# Exports PATHPROF_OTHER_PYTHONS: with ours, one of each version that the recorder runs on.
use_other_pythons() {
    local version
    use_old_jax "$JAX_FOR_NEWEST_PYTHON" "$NEWEST_PYTHON"
    export PATHPROF_OTHER_PYTHONS=$JOB_PYTHON
    for version in "${!OLD_JAX_PYTHONS[@]}"; do
        [[ ${OLD_JAX_PYTHONS[$version]} != 3.12 ]] || continue
        use_old_jax "$version"
        PATHPROF_OTHER_PYTHONS+=:$JOB_PYTHON
    done
}
