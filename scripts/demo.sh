# shellcheck shell=bash
# The demo: the account of a real JAX job. Then the service, that job under the agent, and one trace.

DEMO_PORT=8642
DEMO_REQUEST='{"steps": 40}'
DEMO_FAULTS='callback|sort|input|recompile|pause'

run_demo() {
    local once='' fault=callback
    while (($#)); do
        if [[ $1 == --once ]]; then
            once=yes
        elif [[ $1 == --fault && ${2-} =~ ^($DEMO_FAULTS)$ ]]; then
            fault=$2
            shift
        else
            die "usage: ./run demo [--once] [--fault $DEMO_FAULTS]"
        fi
        shift
    done
    need_packages "${BUILD_PACKAGES[@]}" curl
    use_python
    run_build

    local folder=${PATHPROF_DATA_DIR:-$PWD/build/demo} url
    # Settings meant for a real service or job must not reach these two.
    unset "${!PATHPROF_@}" "${!PATHWAYS_@}"
    mkdir -p "$folder"
    demo_pids=()
    trap stop_demo EXIT
    trap 'exit 0' INT TERM
    print_demo_account
    start_demo_service
    start_demo_job
    take_demo_trace
    [[ $once ]] || keep_serving
}

# in_background LOG COMMAND...: in its own session, so that Ctrl-C reaches only this script.
in_background() {
    setsid "${@:2}" >"$1" 2>&1 </dev/null &
    demo_pids=($! "${demo_pids[@]}")
}

stop_demo() {
    local pid
    for pid in "${demo_pids[@]}"; do
        kill "$pid" 2>/dev/null || true
        wait "$pid" 2>/dev/null || true
    done
}

# await LOG COMMAND...: repeats the command until it works, while the newest process lives.
await() {
    local deadline=$((SECONDS + 120))
    until "${@:2}"; do
        if ! kill -0 "${demo_pids[0]}" 2>/dev/null || ((SECONDS > deadline)); then
            cat "$1" >&2
            die "the demo did not start; above is $1"
        fi
        sleep 0.1
    done
}

call() {
    curl --silent --show-error --noproxy '*' "$url$1" "${@:2}"
}

print_demo_account() {
    local arguments=(demo/train.py --fault "$fault" --seconds 10)
    say "Running the job: pathprof run ${arguments[*]}"
    { JAX_PLATFORMS=cpu build/pathprof run -- "$PYTHON" "${arguments[@]}" >/dev/null; } 2>&1
    echo
}

start_demo_service() {
    local port=$DEMO_PORT log=$folder/service.log
    if (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
        port=0
    fi
    say "Starting the service"
    : >"$log"
    in_background "$log" build/pathprof serve --listen "127.0.0.1:$port" --data-dir "$folder"
    await "$log" grep -q 'listening on http' "$log"
    url=$(grep -o -m 1 'http://127\.0\.0\.1:[0-9]*' "$log")
}

start_demo_job() {
    local log=$folder/job.log
    local arguments=(demo/train.py --fault "$fault")
    say "Starting the job: python -m pathprof ${arguments[*]}"
    : >"$log"
    in_background "$log" env JAX_PLATFORMS=cpu PYTHONPATH="$PWD/python" PATHPROF_URL="$url" \
        "$PYTHON" -m pathprof "${arguments[@]}"
    await "$log" grep -q '^step 0' "$log"
    await "$log" job_is_attached
}

job_is_attached() {
    [[ $(call /targets) == *'"ready"'* ]]
}

take_demo_trace() {
    say "Taking a trace: curl '$url/traces?wait' -d '$DEMO_REQUEST'"
    call '/traces?wait' --data "$DEMO_REQUEST" | "$PYTHON" -c '
import json, sys

trace = json.load(sys.stdin)
if trace.get("state") != "succeeded":
    sys.exit(f"error: the trace did not succeed: {json.dumps(trace, indent=2)}")
print(trace["output"]["location"])' >"$folder/last-trace"
    local location
    location=$(<"$folder/last-trace")
    build/pathprof summary "$location" >"$folder/last-summary"
    printf '\n%s\n\n' "$(tail -n +3 "$folder/last-summary")"
    printf 'The trace is in %s\n\n' "$location"
    head -n 1 "$folder/last-summary" | fmt --width=96
}

keep_serving() {
    printf '\nThe status page is at %s/ until you press Ctrl-C.\n' "$url"
    wait -n "${demo_pids[@]}" || true
    die "the service or the job has ended; their logs are in $folder"
}
