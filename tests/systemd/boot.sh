#!/bin/sh
# Usage: boot.sh IMAGE CGROUP [NSPAWN_OPTION]...
# Boots systemd from IMAGE in the given cgroup. Run it under `unshare --mount`. What the container
# writes goes to memory, so the image stays as it was.
set -eu
image=$1 cgroup=$2
shift 2

echo $$ >"$cgroup/cgroup.procs"
# systemd-nspawn wants cgroup v2 in its usual place, and needs no service manager on the host.
[ ! -d /sys/fs/cgroup/unified ] || mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup
mount -t tmpfs none /run
mkdir /run/upper /run/work /run/root
mount -t overlay -o "lowerdir=$image,upperdir=/run/upper,workdir=/run/work" none /run/root
exec systemd-nspawn --quiet --directory=/run/root --machine=kiln-test --boot --register=no \
    --keep-unit --private-network --link-journal=no --console=pipe \
    --system-call-filter='landlock_create_ruleset landlock_add_rule landlock_restrict_self' "$@"
