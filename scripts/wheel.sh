# shellcheck shell=bash
# The wheel that holds the program, its libraries and the package: building it, and checking it.
# `auditwheel show` names a later glibc, because it reads the system's libraries. To take the newest versions
# of ours, remove $CACHE/wheel-libraries.

WHEEL_GLIBC=2.28
WHEEL_TOOLS=(cmake ninja patchelf pip python=3.12 scikit-build-core wheel)
# The other build of libarchive links LZO, which is under the GPL.
WHEEL_LIBRARIES=(isa-l jansson 'libarchive=*=lgpl*' libcurl libgrpc libmicrohttpd libsqlite protobuf-c zlib)

# conda_once PREFIX ARGUMENT...: makes it anew whenever the arguments change.
conda_once() {
    [[ $(cat "$1/.arguments" 2>/dev/null) != "$*" ]] || return 0
    rm -rf "$1"
    step "Installing in $1 (once)" conda_install "$@"
    echo "$*" >"$1/.arguments"
}

use_wheel_tools() {
    local platform=linux-64
    [[ $HOSTTYPE == x86_64 ]] || platform=linux-$HOSTTYPE
    have micromamba || die "the wheel's compiler and libraries come from conda-forge: install micromamba"
    need_packages uthash-dev # One header, which conda-forge lacks.
    conda_once "$tools" "${WHEEL_TOOLS[@]}" "gcc_$platform=14" "sysroot_$platform=$WHEEL_GLIBC"
    # OpenSSL and others load settings and plug-ins from their prefix. On a user's machine, the builder's
    # folder could be anybody's.
    CONDA_OVERRIDE_GLIBC=$WHEEL_GLIBC conda_once "$libraries" --relocate-prefix /nonexistent "${WHEEL_LIBRARIES[@]}"
    cp --update /usr/include/uthash.h "$libraries/include"
}

build_wheel() {
    rm -rf build-wheel/plain dist
    PATH=$tools/bin:$PATH CC=$HOSTTYPE-conda-linux-gnu-gcc \
        CFLAGS="-isystem $libraries/include -ffile-prefix-map=$PWD=." LDFLAGS="-Wl,-rpath-link,$libraries/lib" \
        python -m pip wheel . --verbose --no-index --no-build-isolation --wheel-dir build-wheel/plain \
        -C build-dir=build-wheel/cmake -C cmake.define.PATHPROF_WERROR=ON \
        -C "cmake.define.CMAKE_PREFIX_PATH=$libraries" &&
        PATH=$tools/bin:$PATH STRIP=$HOSTTYPE-conda-linux-gnu-strip \
            python scripts/bundle.py build-wheel/plain/*.whl "$libraries" "manylinux_${WHEEL_GLIBC/./_}_$HOSTTYPE" dist
}

run_wheel() {
    (($# == 0)) || die "usage: ./run wheel"
    local tools=$CACHE/wheel-tools libraries=$CACHE/wheel-libraries
    use_wheel_tools
    step "Building the wheel" build_wheel
    need_packages "${BUILD_PACKAGES[@]}" bubblewrap git openssl
    use_test_python
    use_old_jax "$JAX_VERSION"
    say "Checking" dist/*.whl
    PATHPROF_WHEEL_TOOLS=$tools PATHPROF_JOB_PYTHON=$JOB_PYTHON "$PYTHON" -m pytest tests/e2e/deploy/check_wheel.py
    du --si --apparent-size dist/*.whl
}
