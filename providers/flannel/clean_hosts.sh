# shellcheck shell=bash
# clean_hosts CONF_DIR CONF_FILE PROGRAM LIST_NAME RANGE TUNNEL BRIDGE: removes Flannel from a live node.
while grep -qsx flanneld /proc/[0-9]*/comm; do
  ((SECONDS < 120)) || die 'flanneld is still running'
  sleep 0.2
done

remove_rules '^FLANNEL-' 'flanneld '
# Other runtimes name their bridge so too. Flannel's has an address in its pod CIDR.
if [[ -n $(ip -oneline address show dev "$7" to "$5" 2>/dev/null) ]]; then ip link delete "$7"; fi
if ip link show "$6" >/dev/null 2>&1; then ip link delete "$6"; fi
# With DirectRouting, the routes to nodes of the same subnet are on the node's own link.
ip route flush root "$5" proto boot

rm -f "$(on_host "$1")/$2"
[[ -z $3 ]] || rm -f "$(on_host "${3%/*}")/${3##*/}"
for directory in /run/flannel /var/lib/cni/flannel "/var/lib/cni/networks/$4"; do remove_from_host "$directory"; done
