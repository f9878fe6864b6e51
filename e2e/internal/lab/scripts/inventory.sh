#!/bin/bash
# Run on a node, prints its network state with the kind first on each line, and no counters or interface numbers.
set -euo pipefail
as() { sed "s/^/$1 /"; }

ip -json -details link | jq -r '.[] | "link \(.ifname) \(.linkinfo.info_kind // .link_type) mtu \(.mtu)"'
ip -json address |
  jq -r '.[] | .ifname as $dev | .addr_info[] | select(.local | startswith("fe80:") | not) | "address \(.local)/\(.prefixlen) dev \($dev)"'
ip -oneline route show table all | sed -E '/fe80::|ff00::/d' | as route
{ ip -4 rule | as ipv4; ip -6 rule | as ipv6; } | as rule

for backend in ip{,6}tables-{nft,legacy}; do
  # A built-in chain appears once anything touches its table, so it is news only if it does not accept.
  "$backend-save" | awk '/^\*/ { table = substr($0, 2) }
    /^:/ && $2 != "ACCEPT" { print table, "chain", substr($1, 2), $2 }
    /^-A/ { print table, $0 }' | as "$backend"
done
sysctl net.ipv4.conf.all.rp_filter net.ipv4.fib_multipath_use_neigh kernel.timer_migration | as sysctl
find /etc/sysctl.d -mindepth 1 | as file
ipset list -name | as ipset
nft list tables | grep -vE ' (filter|mangle|nat|raw)$' | as nft || true

tc qdisc show | sed -E 's/ refcnt [0-9]+//' | as qdisc
for device in $(tc qdisc show | awk '$2 == "clsact" || $2 == "ingress" { print $5 }'); do
  for direction in ingress egress; do
    tc filter show dev "$device" "$direction" | sed -E 's/ id [0-9]+.*//' | as "filter $device $direction"
  done
done

find /sys/fs/bpf -mindepth 1 | as bpf
awk '$2 ~ "^/run/" { print "mount", $2, $3 }' /proc/self/mounts
find /etc/cni/net.d /opt/cni/bin -mindepth 1 | as file
find /etc/cni/net.d -name '*.conf*' -type f -exec sha256sum {} + | awk '{ print "file", $2, "sha256", $1 }'
find /run /var/lib /var/log -mindepth 1 -maxdepth 1 | as file
