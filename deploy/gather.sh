#!/usr/bin/env bash
# gather.sh FOLDER: fills the image's root, from a Debian system that has the pathprof package.
# It takes only the programs below and the libraries that they load.
set -euo pipefail
root=$1

# The init container runs sh, cp and rm. `kubectl cp` runs tar, to fetch a backup.
programs=(/usr/bin/{pathprof,sh,cp,rm,tar})
mapfile -t libraries < <(ldd "${programs[@]}" | grep -o '/[^ ]* (' | tr -d ' (' | sort -u)

mkdir -p "$root"/usr/{bin,lib,lib64} "$root"/{etc,var/lib/dpkg/status.d}
ln -s usr/{bin,lib,lib64} "$root"
cp --parents --dereference "${programs[@]}" "${libraries[@]}" /etc/ssl/certs/ca-certificates.crt "$root"
cp --parents --recursive /usr/share/pathprof /usr/share/common-licenses "$root"

# Each package keeps its licence, and the record that vulnerability scanners read.
for file in "${programs[@]}" "${libraries[@]}" /usr/sbin/update-ca-certificates; do
    file=$(realpath "$file")
    # dpkg knows some files only by the path that they had before /lib moved into /usr.
    owner=$(dpkg-query --search "$file" 2>/dev/null || dpkg-query --search "${file#/usr}")
    package=${owner%%:*}
    dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
    install -D --mode 644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
done
cp --dereference /etc/os-release "$root/etc"

echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
echo 'pathprof:x:65532:65532::/var/lib/pathprof:/bin/sh' >"$root/etc/passwd"
echo 'pathprof:x:65532:' >"$root/etc/group"
install -d -o 65532 -g 65532 "$root/var/lib/pathprof"
