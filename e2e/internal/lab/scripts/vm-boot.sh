#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a virtual machine. It builds a root in memory from the directories that the machine shares.
set -e
/bin/busybox --install -s /bin
mount -t proc proc /proc
while read -r module; do insmod "/$module"; done </order

mount -t tmpfs -o mode=755 tmpfs /root
cd /root
# attach TAG PATH OPTIONS
attach() {
  mkdir -p "$2"
  mount -t 9p -o "trans=virtio,msize=524288,$3" "$1" "$2"
}
attach usr shared/usr ro,cache=loose
attach etc shared/etc ro,cache=loose
attach modules shared/modules ro,cache=loose
attach cache mnt ro,cache=loose
attach node node rw
mkdir -p dev etc opt/cni/bin proc run sys tmp usr/lib var/lib var/log
# Only these parts of /usr are needed. /usr/lib is linked entry by entry, so that the kernel's modules can be added.
for part in bin sbin lib64 libexec share; do ln -s "/shared/usr/$part" "usr/$part"; done
for part in shared/usr/lib/*; do [ "${part##*/}" = modules ] || ln -s "/$part" usr/lib/; done
ln -s /shared/modules usr/lib/modules
for part in bin sbin lib lib64; do ln -s "usr/$part" "$part"; done
for part in alternatives group iproute2 ld.so.cache passwd protocols; do ln -s "/shared/etc/$part" "etc/$part"; done
ln -s ../run var/run
mount -t devtmpfs devtmpfs dev
exec switch_root . /bin/bash /node/init.sh
