#!/bin/bash
# hub.sh ADDRESS [IPV6_ADDRESS]: makes the bridge, in the current network namespace.
set -euo pipefail
sysctl -qw net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0 # a new namespace inherits the machine's setting
ip link set lo up
# Left alone, a bridge changes its address as ports come and go, which cuts nodes off until ARP catches up.
ip link add br0 address 02:00:00:00:00:01 up type bridge
ip address add "$1/24" dev br0
[[ -z ${2:-} ]] || ip address add "$2/64" dev br0 nodad
