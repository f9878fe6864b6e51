#!/bin/bash
# unpack-kernel.sh DIR BOOT_SCRIPT: unpacks Debian's kernel into DIR without installing it, and makes its initramfs.
set -euo pipefail
cd "$1"
package=$(apt-cache show --no-all-versions linux-image-amd64 | sed -n 's/^Depends: \([^ ,]*\).*/\1/p')
apt-get download -qq "$package"
dpkg-deb --extract ./*.deb unpacked
release=${package#linux-image-}
mv "unpacked/boot/vmlinuz-$release" vmlinuz
depmod --basedir unpacked "$release"

mkdir -p early/{bin,dev,proc,root}
cp "$(command -v busybox)" early/bin/
printf '%s' "$2" >early/init
chmod +x early/init
# These reach the shared directories, which hold all the other modules.
modprobe --dirname unpacked --set-version "$release" --show-depends --all virtio_pci 9pnet_virtio 9p | while read -r verb module _; do
  [[ $verb == insmod && ! -e early/${module##*/} ]] || continue
  cp "$module" early/
  echo "${module##*/}" >>early/order
done
(cd early && find . | cpio --create --format newc --quiet) >initramfs
mv unpacked/lib/modules modules
rm -r early unpacked ./*.deb
