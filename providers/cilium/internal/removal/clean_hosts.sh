# shellcheck shell=bash
# clean_hosts CONF_DIR CONF_FILE BIN_DIR RUN_DIR SAVED_SYSCTLS: removes Cilium from a live node that has no Cilium pod.
conf=$(on_host "$1") list=$2 bin=$(on_host "$3") run=$4 saved=$(on_host "$5")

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
remove_rules '^(OLD_)?CILIUM_' 'cilium-(feeder:|hairpin|ipvs)'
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

# Tetragon's log and Hubble's exported flows are in the same directory, so only the agent's own entries go.
for directory in "$run" /run/cilium; do
  [[ $directory == */cilium ]] || continue
  for entry in state cgroupv2 bpffs netns envoy certs plugins deleteQueue; do remove_from_host "$directory/$entry"; done
  directory=$(on_host "$directory")
  rm -f "$directory"/{cilium,health,hubble,shell,monitor1_2,xds,access_log}.sock "$directory"/cilium.pid "$directory"/cilium-cni*.log*
  rmdir "$directory/hubble" 2>/dev/null || true
  rmdir "$directory" 2>/dev/null || true
done

# A node that got Cilium before the run, or joined during it, has no saved values. It gets the one that a boot would give.
booted() {
  local files=(/proc/1/root/{usr/lib,run,etc}/sysctl.d/*.conf) file
  { for file in "${files[@]}"; do echo "${file##*/} $file"; done | sort -s -k1,1 | cut -d' ' -f2-; echo /proc/1/root/etc/sysctl.conf; } |
    while read -r file; do cat "$file" 2>/dev/null || true; done | tr -d ' \t' | sed -n 's/^-\{0,1\}\(net[./]ipv4[./]conf[./]all[./]rp_filter=[012]\)$/\1/p' | tail -n 1
}
while IFS='=' read -r key value; do
  file=/proc/1/root/proc/sys/${key//.//}
  [[ $(<"$file") == "$value" ]] || echo "$value" >"$file"
done < <(if [[ -e $saved ]]; then cat "$saved"; else booted; fi)
rm -f "$saved" "$saved.new"
