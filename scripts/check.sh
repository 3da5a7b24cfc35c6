# shellcheck shell=bash
# Linters, tests, fuzzers and benchmarks.

# The tests that put the service's threads to work, and so are worth running under TSan.
RACE_TESTS=(tests/e2e/api/test_{history,results}.py tests/e2e/storage/test_storage.py
    tests/e2e/capture/engine/test_{lifecycle,faults_kill,faults_soak}.py
    tests/e2e/capture/targets/test_{grpc,http_route,ifrt}.py tests/e2e/capture/{results,triggers}
    tests/e2e/capture/engine/test_many_hosts.py
    tests/e2e/server/test_faults_clients.py tests/e2e/storage/test_gcloud.py tests/e2e/health/test_asking.py
    tests/e2e/capture/notify tests/e2e/storage/test_mirror.py tests/e2e/health/test_faults_kills.py)

OLD_JAX_IN_CI=0.6.2
EX_TEMPFAIL=75

# The tests spend much of their time waiting for a job, so there are two workers for each core.
IN_PARALLEL=(--numprocesses=$((2 * $(nproc))) --maxprocesses=6 --dist=worksteal)

# The folders of C code, each of which may include only those after it.
LAYERS=(server api capture storage analysis health core)

# sources PATTERN: the project's files with such a name, each ended by a NUL.
sources() {
    find . \( -path './build*' -o -name '.?*' \) -prune -o -type f -name "$1" -print0
}

check_c_format() {
    sources '*.[ch]' | xargs -0 clang-format --dry-run --Werror
}

# All but the sources that have passed clang-tidy since they were last compiled.
untidied_sources() {
    local source stamp object
    while IFS= read -r -d '' source; do
        stamp=build-test/tidy/$source
        object=$(compgen -G "build-test/CMakeFiles/*.dir/$source.o" ||
            compgen -G "build-test/tests/CMakeFiles/*.dir/${source#./tests/}.o") || true
        [[ -e $object && $stamp -nt $object && $stamp -nt .clang-tidy ]] || printf '%s\0' "$source"
    done < <(sources '*.c')
}

# One file at a time: in a batch, what is reported of a file depends on the others.
check_c_code() {
    # shellcheck disable=SC2016 # The inner shell expands it.
    untidied_sources | xargs -0 -r -n 1 -P "$(nproc)" sh -c \
        'clang-tidy -p build-test --quiet "$0" && install -D /dev/null "build-test/tidy/$0"' 2>&1 |
        sed '/warnings* generated/d'
}

# A room is a folder at the top, or one directly inside it. Prints "INCLUDER INCLUDED" for each include.
room_includes() {
    grep -rE --include='*.[ch]' '^#include "[a-z]+/' "${LAYERS[@]}" |
        sed -E 's|^([a-z]+(/[a-z]+)?)/.*:#include "([a-z]+(/[a-z]+)?)/.*|\1 \3|' | sort -u
}

# Includes point down the layers and make no circle between rooms, private headers stay in their rooms,
# and a library stays in the one folder that needs it.
check_includes() {
    local rule folder i status=0
    {
        room_includes
        room_includes | sed -E 's|/[a-z]+||g; s|[a-z]+|layer:&|g'
        for ((i = 1; i < ${#LAYERS[@]}; i++)); do echo "layer:${LAYERS[i - 1]} layer:${LAYERS[i]}"; done
    } | tsort >/dev/null || status=1
    for rule in capture/engine/state.h capture/targets/agents/roster.h storage/database/database.h \
        health/state.h health/judge/hearing.h; do
        ! grep -rn "#include \"$rule" "${LAYERS[@]}" | grep -v "^${rule%/*}/" || status=1
    done
    for rule in server:microhttpd storage:sqlite3 capture/targets/drivers:grpc/; do
        folder=${rule%%:*}
        ! grep -rn "#include <${rule#*:}" "${LAYERS[@]}" | grep -v "^$folder/" || status=1
    done
    return "$status"
}

check_shell() {
    sources '*.sh' | xargs -0 shellcheck --external-sources run .ci/run
}

run_lint() {
    need_packages clang-format clang-tidy shellcheck
    use_test_python
    build_sanitized # clang-tidy reads its commands and generated headers.
    step "clang-format" check_c_format
    step "includes" check_includes
    step "shellcheck" check_shell
    step "ruff check" "$PYTHON" -m ruff check .
    step "ruff format" "$PYTHON" -m ruff format --diff --exclude '*.md' .
    step "mypy" "$PYTHON" -m mypy --strict python/pathprof python/autoattach demo
    step "clang-tidy" check_c_code
}

# fuzz SECONDS SOURCE: prints nothing unless it finds a fault.
fuzz() {
    local name inputs
    name=$(basename "$2" _fuzz.c)
    inputs=("build-fuzz/corpus/$name") # The first folder is the one that grows.
    mkdir -p "${inputs[0]}"
    [[ ! -d tests/fuzz/seeds/$name ]] || inputs+=("tests/fuzz/seeds/$name")
    [[ ! -e tests/fuzz/$name.dict ]] || inputs+=("-dict=tests/fuzz/$name.dict")
    "build-fuzz/tests/${name}_fuzz" "${inputs[@]}" -max_total_time="$1" -timeout=25 \
        -artifact_prefix="build-fuzz/$name-" >"build-fuzz/$name.log" 2>&1 && return
    tail -n 100 "build-fuzz/$name.log"
    return 1
}

fuzz_all() {
    export -f fuzz
    printf '%s\0' tests/fuzz/*_fuzz.c | xargs -0 -n 1 -P "$(nproc)" bash -c 'fuzz "$@"' fuzz "$1"
}

run_fuzz() {
    local seconds=${1-60}
    [[ $seconds =~ ^[1-9][0-9]*$ ]] || die "usage: ./run fuzz [SECONDS]"
    build_fuzzers
    step "Fuzzing each parser for $seconds s" fuzz_all "$seconds"
}

prepare_end_to_end() {
    need_packages curl dpkg-dev file fonts-dejavu-core git prometheus prometheus-alertmanager sqlite3 zstd
    want_packages chromium chromium-driver
    use_test_python
    use_kubernetes_tools
    ! have micromamba || use_libraries
    run_build
}

# end_to_end BUILD_FOLDER PYTEST_ARGUMENT...
end_to_end() {
    say "End-to-end tests of $1/pathprof"
    PATHPROF_BINARY=$PWD/$1/pathprof "$PYTHON" -m pytest "${@:2}"
}

# retry_alone STATUS: a test of a real job's timing can fail from the load of the others. conftest.py says
# when that may be so.
retry_alone() {
    (($1 == EX_TEMPFAIL)) || return "$1"
    say "The tests above failed beside the others. Each must now pass alone"
    end_to_end build-test --last-failed --last-failed-no-failures=none
}

run_test() {
    prepare_end_to_end
    if (($#)); then
        build_sanitized
        end_to_end build-test "$@"
        return
    fi
    run_lint
    say "Unit tests"
    ctest --test-dir build-test --output-on-failure --no-tests=error --parallel "$(nproc)"
    run_fuzz 5
    end_to_end build-test "${IN_PARALLEL[@]}" || retry_alone $?
    if have micromamba; then
        on_old_jax "$OLD_JAX_IN_CI" build-test tests/e2e/python/test_agent_versions.py
    else
        say "Without micromamba to install it, JAX $OLD_JAX_IN_CI is not tested"
    fi
}

# on_old_jax VERSION BUILD_FOLDER PYTEST_ARGUMENT...: the tests stay on our Python, and the jobs move.
on_old_jax() {
    use_old_jax "$1"
    say "With jobs on JAX $1"
    PATHPROF_JOB_PYTHON=$JOB_PYTHON end_to_end "${@:2}"
}

run_jax_versions() {
    local version versions=("$@") failures=()
    (($#)) || mapfile -t versions < <(printf '%s\n' "${!OLD_JAX_PYTHONS[@]}" | sort -V)
    for version in "${versions[@]}"; do
        [[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || die "write a version in full, like $OLD_JAX_IN_CI"
    done
    have micromamba || die "old versions of JAX come from conda-forge: install micromamba"
    use_test_python
    run_build
    for version in "${versions[@]}"; do
        on_old_jax "$version" build tests/e2e/python/test_{agent*,recorder*,faults_*}.py \
            "${IN_PARALLEL[@]}" || failures+=("$version")
    done
    ((${#failures[@]} == 0)) || die "the agent's tests failed on JAX ${failures[*]}"
}

# It takes hours, so a part that fails does not keep the others from running.
run_prove() {
    local failures=()
    prepare_end_to_end
    if have micromamba; then
        use_other_pythons
    else
        say "Without micromamba to install other Pythons, the recorder is stressed on one only"
    fi
    build_for_races
    TSAN_OPTIONS="suppressions='$PWD/tests/tsan.supp'" end_to_end build-tsan "${RACE_TESTS[@]}" "${IN_PARALLEL[@]}" ||
        failures+=(races)
    end_to_end build -m quiet --full -rA || failures+=(comparisons)
    end_to_end build -k test_faults -m 'not (quiet or half_hour)' --full --verbose --numprocesses=2 --dist=worksteal ||
        failures+=(faults)
    end_to_end build -m half_hour --full --numprocesses=2 -rA || failures+=(recorder)
    ((${#failures[@]} == 0)) || die "these parts failed: ${failures[*]}"
}

run_bench() {
    need_packages nginx-light wrk
    use_test_python
    have micromamba || die "the benchmarks' libraries and py-spy come from conda-forge: install micromamba"
    use_libraries
    [[ -x $CACHE/py-spy/bin/py-spy ]] || step "Installing py-spy (once)" conda_install "$CACHE/py-spy" py-spy
    run_build
    PATH=$PATH:/usr/sbin:$CACHE/py-spy/bin PATHPROF_BINARY=$PWD/build/pathprof "$PYTHON" tests/bench/main.py "$@"
}
