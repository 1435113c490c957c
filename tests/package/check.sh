#!/usr/bin/env bash
# Usage: check.sh DIST
# Uses the packages in DIST as a new user would, away from the checkout. They are unpacked into a
# temporary folder, so the machine is left as it was.
set -euo pipefail

dist=$(realpath "$1")
here=$(dirname "$(readlink -f "$0")")
checkout=$(realpath "$here/../..")
python=$checkout/.deps/venv/bin/python
scratch=$(mktemp -d /tmp/kiln-package.XXXXXX)
daemon=
trap '[[ -z $daemon ]] || { kill "$daemon" && wait "$daemon"; }; rm -rf "$scratch"' EXIT
cp "$here"/{CMakeLists.txt,program.c,program.py} "$scratch"
cd "$scratch"

passed=0 failed=0
check() {
    local what=$1
    shift
    if "$@" >output 2>&1; then
        echo "ok: $what"
        passed=$((passed + 1))
    else
        echo "FAILED: $what"
        cat output
        failed=$((failed + 1))
    fi
}

# prints TEXT COMMAND...
prints() {
    local output
    output=$("${@:2}") && echo "$output" && [[ $output == "$1" ]]
}

# depends_on_none PACKAGE PATTERN
depends_on_none() {
    local depends
    depends=$(dpkg-deb --field "$dist/$1"_*.deb Depends) && echo "$depends" && [[ ! $depends =~ $2 ]]
}

exports_only_its_names() {
    local symbols
    symbols=$(nm -D --defined-only "$libdir"/libkiln*.so.0) && ! grep ' [TDBRW] ' <<<"$symbols" | grep -v ' kiln_'
}

# with_pkg_config SOURCE OUTPUT
with_pkg_config() {
    local flags
    read -ra flags < <(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --cflags --libs kiln kiln-ptx)
    cc -Wall -Werror "$1" -o program "${flags[@]}" && prints "$2" env LD_LIBRARY_PATH="$libdir" ./program
}

with_cmake() {
    cmake -S . -B build -DCMAKE_PREFIX_PATH="$scratch/root/usr" && cmake --build build &&
        prints "lag 42" build/program
}

# with_pip FOLDER REQUIREMENT
with_pip() {
    "$python" -m pip install -q --no-deps --no-build-isolation --target "$1" "$2" &&
        prints "lag 42" env PYTHONPATH="$1" "$python" program.py
}

client_alone() {
    cmake -S "$checkout" -B client -G Ninja -DKILN_DAEMON=OFF -DCMAKE_BUILD_TYPE=Debug &&
        ! grep -E 'KILN_CUDA|KILN_NVRTC' client/CMakeCache.txt && cmake --build client &&
        cmake --install client --prefix moved && moved/bin/kiln status
}

for package in "$dist"/*.deb; do
    dpkg-deb --extract "$package" root
done
libdir=$(dirname "$(find "$scratch/root" -name libkiln.so)")
unset KILN_LIBRARY_DIR
export KILN_SOCKET=$scratch/kiln.sock
root/usr/bin/kilnd --config root/etc/kiln/kilnd.conf --socket "$KILN_SOCKET" --cache-dir cache \
    --device "${KILN_TEST_DEVICE:-cpu}" &
daemon=$!
while [[ ! -S $KILN_SOCKET ]] && kill -0 "$daemon"; do sleep 0.02; done

zcat -f root/usr/share/man/man3/libkiln.3* | sed -n '/^\.EX/,/^\.EE/{/^\./d;s/\\e/\\/g;p}' >manual.c

check "the client needs no CUDA, libuv or FFTW" depends_on_none kiln-client 'cuda|nv|libuv|fftw'
check "the daemon needs no FFTW" depends_on_none kilnd fftw
check "the libraries export only kiln_ names" exports_only_its_names
check "the command works" env LD_LIBRARY_PATH="$libdir" root/usr/bin/kiln status
check "a C program, with pkg-config" with_pkg_config program.c "lag 42"
check "a C program, with CMake" with_cmake
check "the man page's example" with_pkg_config manual.c 42
check "a Python program, from the wheel" with_pip wheel "$dist"/kiln*.whl
check "a Python program, from a git URL" with_pip git "git+file://$checkout#subdirectory=client/python"
check "the client builds and installs without CUDA" client_alone

echo "$passed passed, $failed failed"
((failed == 0))
