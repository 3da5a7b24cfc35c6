# shellcheck shell=bash
# The builds, each in a folder of its own.

BUILD_PACKAGES=(
    ca-certificates cmake gcc libarchive-dev libc6-dev libcurl4-openssl-dev libgrpc-dev libisal-dev libjansson-dev
    libmicrohttpd-dev libprotobuf-c-dev libsqlite3-dev ninja-build protobuf-c-compiler
    protobuf-compiler uthash-dev zlib1g-dev
)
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
