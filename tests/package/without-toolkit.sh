#!/usr/bin/env bash
# Usage: without-toolkit.sh COMMAND [ARGUMENT]...
# Runs a command as on a machine that has no CUDA toolkit. The installed ones are covered up in a
# mount namespace of the command's own, so nothing changes for other processes.
set -euo pipefail

privileges=()
((EUID == 0)) || privileges=(--map-current-user --keep-caps)
mapfile -t toolkits < <(realpath -qe /usr/local/cuda* /opt/cuda "${CUDA_HOME:-}" "${CUDA_PATH:-}" |
    grep -vx /usr | sort -u)
unset CUDA_HOME CUDA_PATH LIBRARY_PATH

# shellcheck disable=SC2016
exec unshare "${privileges[@]}" --mount sh -ec '
    while [ "$1" != -- ]; do mount -t tmpfs -o ro none "$1"; shift; done
    shift
    exec "$@"' sh "${toolkits[@]}" -- "$@"
