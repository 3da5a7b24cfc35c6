# shellcheck shell=bash
# The container image: building it with whichever engine works here, and checking it.

IMAGE_USAGE="usage: ./run image [--engine docker|podman|buildah] [--base IMAGE] [--tag NAME]"

# Docker's client is often installed with no engine behind it, so each is asked to answer.
find_engine() {
    local engine
    for engine in docker podman buildah; do
        if have "$engine" && "$engine" info >/dev/null 2>&1; then
            echo "$engine"
            return
        fi
    done
    return 1
}

run_image() {
    local engine='' tag base=()
    tag=pathprof:$(sed -n 's/^project(pathprof VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)
    while (($#)); do
        case $1=${2-} in
            --engine=docker | --engine=podman | --engine=buildah) engine=$2 ;;
            --base=?*) base=(--build-arg "BASE=$2") ;;
            --tag=?*) tag=$2 ;;
            *) die "$IMAGE_USAGE" ;;
        esac
        shift 2
    done
    if [[ ! $engine ]] && ! engine=$(find_engine); then
        need_packages buildah crun
        engine=buildah
    fi
    step "Building $tag with $engine" "$engine" build --file deploy/Dockerfile --tag "$tag" "${base[@]}" .
    use_test_python
    use_kubernetes_tools
    have kustomize || die "$tag is built, but checking it takes kustomize"
    JOB_PYTHON=$PYTHON
    ! have micromamba || use_old_jax "$JAX_VERSION" # It is whole in one folder, so it can be mounted.
    say "Checking $tag"
    PATHPROF_ENGINE=$engine PATHPROF_IMAGE=$tag PATHPROF_JOB_PYTHON=$JOB_PYTHON \
        "$PYTHON" -m pytest tests/e2e/deploy/check_image.py
    "$engine" images "$tag"
}
