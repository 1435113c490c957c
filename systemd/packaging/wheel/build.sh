#!/usr/bin/env bash
# Usage: build.sh BUILD DIST
# Puts three manylinux wheels into DIST. The client is built from source, as pip would build it. The
# daemon and the CPU device are taken from BUILD, and auditwheel adds the libraries that they link.
set -euo pipefail

build=$(realpath "$1")
dist=$(realpath "$2")
here=$(dirname "$(readlink -f "$0")")
version=$("$build/bin/kilnd" --version | cut -d' ' -f2)
stage=$build/wheels
rm -rf "$stage"

# copy_licences FOLDER PACKAGE...
copy_licences() {
    local package
    mkdir -p "$1"
    for package in "${@:2}"; do
        cp "/usr/share/doc/${package%:*}/copyright" "$1/${package%:*}"
    done
}

# Prints the Debian packages of the libraries that the given programs link, less the C runtime.
linked_packages() {
    ldd "$@" | awk '/=>/ && !/lib(c|m|gcc_s)\.so/ { print "*/" $1 }' | sort -u |
        xargs dpkg-query --search | cut -d: -f1 | sort -u
}

# stage_wheel NAME FILE...: lays out one of the daemon's wheels with those files of the build.
stage_wheel() {
    local folder=$stage/$1 file packages
    for file in "${@:2}"; do
        install -D --strip "$build/$file" "$folder/kiln_daemon/$file"
    done
    mapfile -t packages < <(cd "$build" && linked_packages "${@:2}")
    copy_licences "$folder/bundled" "${packages[@]}"
    sed "s/@VERSION@/$version/" "$here/$1.toml" >"$folder/pyproject.toml"
}

stage_wheel daemon bin/kilnd libexec/kiln/kiln-{worker,compiler}
cp "$here/launcher.py" "$stage/daemon/kiln_daemon/__init__.py"
stage_wheel cpu libexec/kiln/kiln-cpu.so

for project in "$stage"/{daemon,cpu} "$here/../../../client/python"; do
    python -m build --quiet --wheel --no-isolation --outdir "$stage/plain" \
        -Cbuild-dir="$build/wheel-${project##*/}" "$project"
done
auditwheel repair --exclude 'libkiln*' --wheel-dir "$dist" "$stage"/plain/*.whl 2>"$stage/log" || {
    cat "$stage/log" >&2
    exit 1
}
