#!/bin/bash
# Stands in for Flannel's CNI plugin, which is a project of its own. Like that, it only hands the node's subnet to the
# real bridge and host-local plugins, and keeps what it gave them for the teardown.
set -euo pipefail
kept=/var/lib/cni/flannel/${CNI_CONTAINERID:-}
case $CNI_COMMAND in
  ADD)
    setting() { sed -n "s/^FLANNEL_$1=//p" /run/flannel/subnet.env; }
    subnet=$(setting SUBNET)
    mkdir -p "${kept%/*}"
    jq --arg network "$(setting NETWORK)" --arg subnet "${subnet%.*}.0/${subnet#*/}" --argjson mtu "$(setting MTU)" '
      {name, cniVersion, type: "bridge", isGateway: true, ipMasq: false, mtu: $mtu,
       ipam: {type: "host-local", ranges: [[{subnet: $subnet}]], routes: [{dst: $network}]}} + .delegate' >"$kept"
    exec /opt/cni/bin/bridge <"$kept"
    ;;
  DEL)
    [[ ! -e $kept ]] || /opt/cni/bin/bridge <"$kept"
    rm -f "$kept"
    ;;
  VERSION) exec /opt/cni/bin/bridge ;;
esac
