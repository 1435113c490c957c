#!/usr/bin/env bash
# Usage: check.sh DIST
# Uses the packages in DIST as a new user would, away from the checkout. They are unpacked into a
# temporary folder, so the machine is left as it was. `python` must have the wheel's build tools.
set -euo pipefail

dist=$(realpath "$1")
here=$(dirname "$(readlink -f "$0")")
checkout=$(realpath "$here/../..")
scratch=$(mktemp -d /tmp/kiln-package.XXXXXX)
device=${KILN_TEST_DEVICE:-cpu}
extra=${device%%:*}
daemon=
trap 'stop_daemons; rm -rf "$scratch"' EXIT
cp "$here"/{CMakeLists.txt,program.c,program.py} "$scratch"
cd "$scratch"

stop_daemons() {
    [[ -z $daemon ]] || { kill "$daemon" && wait "$daemon"; }
    [[ ! -d fresh ]] || as_newcomer kiln status --json 2>/dev/null |
        python -c 'import json, os, sys; os.kill(json.load(sys.stdin)["pid"], 15)' 2>/dev/null || true
}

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

from_git() {
    python -m pip install -q --no-deps --no-build-isolation --target git \
        "git+file://$checkout#subdirectory=client/python" &&
        prints "lag 42" env PYTHONPATH=git python program.py && git/bin/kiln status
}

# Runs a command from the fresh environment, with no daemon and no toolkit on the machine.
as_newcomer() {
    "$here/without-toolkit.sh" env -i HOME="$scratch" KILN_TMPDIR="$scratch" \
        PATH="$scratch/fresh/bin:/usr/bin:/bin" KILN_DEVICE="$device" \
        ${LD_LIBRARY_PATH:+LD_LIBRARY_PATH="$LD_LIBRARY_PATH"} "$@"
}

# pip_install REQUIREMENT
pip_install() { python -m pip --python fresh/bin/python install -q --no-compile --find-links "$dist" "$1"; }

client_says_what_to_install() {
    pip_install kiln-gpu && ! as_newcomer python program.py 2>said && cat said &&
        grep -q "kilnd is not installed.*pip install 'kiln-gpu\[$extra\]'" said
}

readme_example() {
    awk '/^```python/ { on = 1; next } on && /^```/ { exit } on' "$checkout/README.md" >readme.py &&
        grep -q 'import kiln' readme.py && pip_install "kiln-gpu[$extra]" && as_newcomer python readme.py
}

# The bundled libraries have other names than the system's, so no system copy can stand in.
needs_only_libc() {
    local files
    mapfile -t files < <(find fresh/bin/kiln fresh/lib/*/site-packages/kiln{,_daemon} -type f -executable)
    ldd "${files[@]}" >linked && ! grep '=>' linked | grep -Ev "=> $scratch/|lib(c|m|gcc_s)\.so"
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
    --device "$device" &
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
check "a Python program and the command, from a git URL" from_git
check "the client builds and installs without CUDA" client_alone

python -m venv --without-pip fresh
check "the wheels are manylinux wheels" ls "$dist"/kiln_gpu{,_daemon,_cpu}-*manylinux*.whl
check "the client's wheel alone says what to install" client_says_what_to_install
check "the README's example, after one pip install" readme_example
check "a Python program, from the wheels" prints "lag 42" as_newcomer python program.py
check "the command, from the wheels" as_newcomer kiln doctor
check "kiln under, from the wheels" prints "lag 42" as_newcomer kiln under env -- python program.py
check "the wheels need only the C runtime" needs_only_libc

echo "$passed passed, $failed failed"
((failed == 0))
