# shellcheck shell=bash
# clean_hosts CONF_DIR CONF_FILE BIN_DIR RUN_DIR: removes Cilium from a live node that has no Cilium pod.
conf=$(on_host "$1") list=$2 bin=$(on_host "$3") run=$4

while grep -qsx cilium-agent /proc/[0-9]*/comm; do
  ((SECONDS < 120)) || die 'cilium-agent is still running'
  sleep 0.2
done

rm -f "$conf/$list" "$conf/.$list.tmp"

# This removes links, routes and programs. It expects the directory, and exits 0 whatever happens.
mkdir -p /etc/cni/net.d
cilium-dbg post-uninstall-cleanup --force --all-state
if ip link show cilium_host >/dev/null 2>&1; then die 'cilium-dbg left cilium_host in place'; fi

# What follows, it leaves.
remove_rules '^(OLD_)?CILIUM_' 'cilium-feeder:'
remove_ipsets '^cilium_node_set_v[46]$'
rm -rf /sys/fs/bpf/cilium /sys/fs/bpf/tc/globals/cilium_*
rmdir /sys/fs/bpf/tc/globals /sys/fs/bpf/tc 2>/dev/null || true
for link in $(ip -json link | jq -r '.[].ifname | select(test("^lxc([0-9a-f]{12}|_health)$"))'); do
  ip link delete "$link" || ! ip link show "$link"
done

# Cilium moves the kernel's first routing rule down to make room for its proxy's.
for family in -4 -6; do
  rules=$(ip "$family" rule show 2>/dev/null) || continue
  for table in 2004 2005; do
    grep -qE "fwmark 0x[2a]00/0xf00 lookup $table" <<<"$rules" || continue
    ip "$family" route flush table "$table" 2>/dev/null || true
    ip "$family" rule delete table "$table"
  done
  if grep -qE '^100:[[:space:]]+from all lookup local' <<<"$rules"; then
    grep -qE '^0:[[:space:]]+from all lookup local' <<<"$rules" || ip "$family" rule add priority 0 table local protocol kernel
    ip "$family" rule delete priority 100 table local
  fi
done

rm -f "$bin/cilium-cni" "$bin/.cilium-cni.new" "$(on_host /etc/sysctl.d)/99-zzz-override_cilium.conf"
if [[ $run == */cilium ]]; then remove_from_host "$run"; fi
remove_from_host /run/cilium
