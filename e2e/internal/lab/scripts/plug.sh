#!/bin/bash
# plug.sh NAME NAMESPACE ADDRESS GATEWAY [IPV6_ADDRESS IPV6_GATEWAY]: run in the hub, connects a namespace to the bridge.
set -euo pipefail
name=$1 namespace=$2 address=$3 gateway=$4

# After a reboot the old port lingers until the kernel gets round to its namespace, which may be right now.
ip link delete "$name" 2>/dev/null || true
mac=$(printf '02:00:00:00:01:%02x' "${address##*.}")
ip link add "$name" master br0 up type veth peer name eth0 address "$mac" netns "$namespace"
nsenter --net="$namespace" ip -batch - <<END
link set lo up
link set eth0 up
address add $address/24 dev eth0
route add default via $gateway
${5:+address add $5/64 dev eth0 nodad}
${5:+route add default via $6}
END
