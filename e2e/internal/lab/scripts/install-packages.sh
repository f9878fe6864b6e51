#!/bin/bash
# install-packages.sh PACKAGE...: installs them without starting or enabling their daemons, and removes nothing.
set -euo pipefail

# Packages do both through these helpers. Shadowing them for this one run needs no machine-wide policy-rc.d.
shadows=$(mktemp -d)
trap 'rm -r "$shadows"' EXIT
for helper in deb-systemd-helper deb-systemd-invoke invoke-rc.d update-rc.d; do
  ln -s /bin/true "$shadows/$helper"
done
DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get install -qq --no-install-recommends --no-remove \
  -o DPkg::Path="$shadows:$PATH" -o DPkg::Lock::Timeout=300 "$@"
