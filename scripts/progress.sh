# shellcheck shell=bash
# Telling the user what is going on.

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# step TITLE COMMAND...: runs a long command, and shows its output only if it fails.
step() {
    local title=$1 log ticker status=0
    log=$(mktemp)
    say "$title"
    show_progress "$log" &
    ticker=$!
    "${@:2}" >"$log" 2>&1 </dev/null || status=$?
    kill "$ticker"
    wait "$ticker" 2>/dev/null || true
    [[ ! -t 2 ]] || printf '\r\033[K' >&2
    ((status == 0)) || tail -n 200 "$log" >&2
    rm -f "$log"
    ((status == 0)) || die "this step failed: $title"
}

# Shows the time taken and the log's last line: in place on a terminal, else now and then.
show_progress() {
    local log=$1 began=$SECONDS ticks=0 line
    while sleep 1 2>/dev/null >&2 && kill -0 $$ 2>/dev/null; do
        line=$(printf '    %3d s  %.64s' $((SECONDS - began)) "$(last_line "$log")")
        if [[ -t 2 ]]; then
            printf '\r\033[K%s' "$line" >&2
        elif ((++ticks % 15 == 0)); then
            printf '%s\n' "$line" >&2
        fi
    done
}

last_line() {
    tail -c 400 "$1" 2>/dev/null | tr '\r' '\n' | tr -cd '[:print:]\n' | grep . | tail -n 1 || true
}
