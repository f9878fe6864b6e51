#!/bin/bash
# router.sh FAR_NAMESPACE FAR_ADDRESS GATEWAY [PEER_ADDRESS NODE_ADDRESS]...: run in the router, once for each family.
set -euo pipefail
far=$1 far_address=$2 gateway=$3
shift 3
family=-4 suffix=(/24)
[[ $gateway != *:* ]] || family=-6 suffix=(/64 nodad)
add() { echo "address add $1${suffix[*]} dev $2"; }

if [[ $family == -4 ]]; then
  sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,eth0}.{send_redirects,rp_filter}=0 net.ipv4.fib_multipath_hash_policy=1
  ip link add far up type veth peer name eth0 netns "$far"
  # This router keeps a connection on the node that answered it, as a stateful one does. One that hashes each
  # packet afresh cuts the connections under way whenever any node's routes come or go.
  nft -f - <<END
table inet router {
  chain answers { type filter hook prerouting priority mangle; }
  chain requests { type filter hook prerouting priority mangle; iifname far ct direction original meta mark set ct mark; }
  chain redirects { type filter hook output priority filter; icmpv6 type nd-redirect drop; }
}
END
else
  sysctl -qw net.ipv6.conf.all.forwarding=1 net.ipv6.fib_multipath_hash_policy=1
fi
ip "$family" route delete default
add "$gateway" far | ip -batch -
nsenter --net="$far" ip -batch - <<END
link set lo up
link set eth0 up
$(add "$far_address" eth0)
route add default via $gateway
END

for ((n = 1; $#; n++)); do
  add "$1" eth0 | ip -batch -
  ip "$family" route add default via "$2" table "$n"
  ip "$family" rule add fwmark "$n" table "$n"
  [[ $family == -6 ]] || nft add rule inet router answers ether saddr "$(printf '02:00:00:00:01:%02x' "${2##*.}")" ct direction reply ct mark set "$n"
  shift 2
done
