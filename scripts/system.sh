# shellcheck shell=bash
# System packages, and the tools that come from conda-forge.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/pathprof

# Packages that would start a server and listen on every interface, each with its systemd unit.
declare -A DAEMONS=(
    [nginx-light]=nginx [prometheus]=prometheus [prometheus-alertmanager]=prometheus-alertmanager
)

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

missing_packages() {
    local package
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == *[ih]i\ * ]] ||
            echo "$package"
    done
}

# Makes sure that apt can be used to install the packages named.
prepare_apt() {
    if ((EUID != 0)) && ! { have sudo && { sudo -n true 2>/dev/null || sudo -v; }; }; then
        die "some packages are missing. As root, run: apt-get install $*"
    fi
    [[ ${apt_is_updated-} ]] || step "Updating the list of packages" as_root apt-get update
    apt_is_updated=yes
}

need_packages() {
    local missing
    if ! have dpkg-query; then
        say "This is not Debian or Ubuntu, so make sure that you have the like of: $*"
        return
    fi
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    prepare_apt "${missing[@]}"
    step "Installing ${missing[*]}" install_without_daemons "${missing[@]}"
}

# For packages that some releases lack: Ubuntu has Chromium only as a snap.
want_packages() {
    have dpkg-query || return 0
    local package
    for package in $(missing_packages "$@"); do
        prepare_apt "$package"
        if [[ $(LC_ALL=C apt-cache policy "$package") == *Candidate:\ [0-9]* ]]; then
            need_packages "$package"
        else
            say "This system has no package $package; going on without it"
        fi
    done
}

# The tests start their own servers on loopback, so none may start now or at the next boot.
install_without_daemons() (
    local policy=/usr/sbin/policy-rc.d package
    if [[ ! -e $policy ]]; then
        trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin "$policy"
    fi
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@" ||
        return
    for package; do
        if [[ ${DAEMONS[$package]-} ]] && have systemctl; then
            as_root systemctl disable "${DAEMONS[$package]}" || true
        fi
    done
)

# conda_install PREFIX PACKAGE...
conda_install() {
    local verb=create
    [[ ! -d $1/conda-meta ]] || verb=install
    micromamba "$verb" --yes --override-channels --channel conda-forge --prefix "$@"
}

use_kubernetes_tools() {
    PATH=$PATH:$CACHE/kubernetes/bin
    if have kustomize && have kube-apiserver && have etcd; then
        return
    elif have micromamba; then
        step "Installing kustomize, kube-apiserver and etcd in $CACHE/kubernetes" \
            conda_install "$CACHE/kubernetes" kustomize kubernetes-server etcd
    else
        say "Without micromamba to install their tools, the Kubernetes tests will be skipped"
    fi
}
