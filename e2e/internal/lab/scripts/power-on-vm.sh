#!/bin/bash
# power-on-vm.sh NAME NODE_DIR CACHE KERNEL_DIR DISK SETTINGS: run in the hub, becomes the emulator of a node on its bridge.
set -euo pipefail
name=$1 dir=$2 cache=$3 kernel=$4 disk=$5 settings=$6

mkdir -p "$cache/clang"
ip tuntap add "$name" mode tap
ip link set "$name" master br0 up
shares=()
for entry in usr:/usr etc:/etc "modules:$kernel/modules" "cache:$cache"; do
  shares+=(-virtfs "local,mount_tag=${entry%%:*},path=${entry#*:},security_model=none,multidevs=remap,readonly=on")
done
exec qemu-system-x86_64 -nodefaults -no-reboot -display none -serial stdio -accel tcg,tb-size=1024 -cpu Westmere -smp 2 -m 6G \
  -kernel "$kernel/vmlinuz" -initrd "$kernel/initramfs" -append "console=ttyS0 quiet panic=-1 mitigations=off nokaslr $settings" \
  -drive "if=virtio,format=raw,snapshot=on,file=$disk" \
  -netdev "tap,id=wire,ifname=$name,script=no,downscript=no" -device virtio-net-pci,netdev=wire,romfile= \
  -virtfs "local,mount_tag=node,path=$dir,security_model=none" "${shares[@]}"
