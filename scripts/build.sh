# shellcheck shell=bash
# The builds, each in a folder of its own.

BUILD_PACKAGES=(
    ca-certificates cmake gcc libarchive-dev libc6-dev libcurl4-openssl-dev libgrpc-dev libisal-dev libjansson-dev
    libmicrohttpd-dev libprotobuf-c-dev libsqlite3-dev ninja-build protobuf-c-compiler
    protobuf-compiler uthash-dev zlib1g-dev
)
RELEASE_1_0=8d7ec1e # Its commit.
CHECKED=(-DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1 -DPATHPROF_WERROR=ON)

# build FOLDER OPTION...
build() {
    need_packages "${BUILD_PACKAGES[@]}"
    step "Building $1/" configure_and_build "$@"
}

configure_and_build() {
    local first_time=()
    if [[ ! -e $1/CMakeCache.txt ]]; then
        first_time=(-G Ninja)
        ! have ccache || first_time+=(-DCMAKE_C_COMPILER_LAUNCHER=ccache)
    fi
    cmake -S . -B "$@" "${first_time[@]}" && cmake --build "$1" --parallel "$(nproc)"
}

run_build() {
    (($# == 0)) || die "usage: ./run build"
    build build
}

# A baseline for the benchmarks.
build_release_1_0() {
    [[ ! -x build-1.0/pathprof ]] || return 0
    if ! git cat-file -e "$RELEASE_1_0" 2>/dev/null; then
        say "This checkout lacks the history of release 1.0, so nothing is measured against it"
        return
    fi
    mkdir -p build-1.0/source
    git archive "$RELEASE_1_0" | tar -x -C build-1.0/source
    step "Configuring release 1.0" cmake -S build-1.0/source -B build-1.0 -G Ninja
    step "Building release 1.0 in build-1.0/" cmake --build build-1.0 --parallel "$(nproc)"
}

build_sanitized() {
    need_packages "${BUILD_PACKAGES[@]}" libcmocka-dev
    build build-test "${CHECKED[@]}" -DPATHPROF_TESTS=ON -DPATHPROF_SANITIZE=address,undefined
}

build_for_races() {
    build build-tsan "${CHECKED[@]}" -DPATHPROF_SANITIZE=thread
}

build_fuzzers() {
    need_packages clang
    want_packages libclang-rt-dev
    CC=clang build build-fuzz "${CHECKED[@]}" -DPATHPROF_FUZZ=ON \
        -DPATHPROF_SANITIZE=address,undefined
}
