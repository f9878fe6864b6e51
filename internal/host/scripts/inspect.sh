# shellcheck shell=bash
# inspect NODE_ADDRESS CONF_DIR BIN_DIR POD_LINK_PREFIX POD_RANGE...: reports what only the node can tell. Changes nothing.
address=$1 conf=$(on_host "$2") bin=$(on_host "$3") pod_links=$4

configs=$(for file in "$conf"/*; do
  case $file in *.conf | *.conflist | *.json) echo "${file##*/}" ;; esac
done | LC_ALL=C sort)
list='{}'
[[ -z $configs ]] || list=$(<"$conf/${configs%%$'\n'*}")

# kube-proxy may be a pod, a host process or part of another program, and its nftables rules cannot
# be read from this image.
proxy=false proxy_backends=''
if grep -qsx kube-proxy /proc/[0-9]*/comm; then proxy=true; fi
for backend in $(backends); do
  if "$backend" -w -t nat -S KUBE-POSTROUTING >/dev/null 2>&1; then proxy=true; fi
  if "$backend" -w -t nat -S KUBE-SERVICES >/dev/null 2>&1; then proxy_backends+=$backend$'\n'; fi
done

prunes=false
if grep -qsx systemd-network /proc/[0-9]*/comm; then
  settings=$(cat /dev/null /proc/1/root/{usr/lib,run,etc}/systemd/networkd.conf{,.d/*.conf} 2>/dev/null) || true
  for key in ManageForeignRoutes ManageForeignRoutingPolicyRules; do
    grep -qiE "^$key *= *(no|false|off|0)" <<<"$settings" || prunes=true
  done
fi

ports=$(for table in /proc/net/udp /proc/net/udp6; do
  [[ ! -e $table ]] || awk 'NR > 1 { print substr($2, index($2, ":") + 1) }' "$table"
done | sort -u | while read -r hex; do echo $((16#$hex)); done)

learned=$({ ip -json -4 route show proto bird && ip -json -6 route show proto bird; } | jq -cs --slurpfile pods <(
  for range in "${@:5}"; do ip -json "$(family_of "$range")" route show root "$range" proto bird; done
) '[.[][] | select(.type != "blackhole") | .dst] - [$pods[][].dst]')

# A status holds 4 KiB, so routes that say nothing new are left out and the widest come first.
report "$(jq -cn --arg address "$address" --arg pod_links "$pod_links" --arg configs "$configs" --arg ports "$ports" \
  --arg proxy_backends "$proxy_backends" --argjson prunes "$prunes" --argjson learned "$learned" \
  --argjson proxy "$proxy" --argjson list "$list" --argjson owners "[$(stat -c %u "$conf"), $(stat -c %u "$bin")]" \
  --slurpfile links <(ip -json -details address) --slurpfile routes <(ip -json -4 route show table all && ip -json -6 route show table all) '
  def lines: split("\n") | map(select(. != ""));
  def widest(n): unique | sort_by((split("/")[1] // if . == "default" then "0" else "128" end) | tonumber) | .[:n];
  def of_pod: (. // "") | startswith($pod_links);
  {
    mtu: ([$links[0][] | select(any(.addr_info[]?; .local == $address)) | .mtu]
      + [($routes[0][] | select(.dst == "default") | .dev) as $dev | $links[0][] | select(.ifname == $dev) | .mtu] | first),
    links: [$links[0][] | .ifname | select(. != null and (of_pod | not))][:40],
    addresses: [$links[0][] | select(.ifname != "kube-ipvs0") | .addr_info[]? | select(.scope == "global") | .local][:20],
    routes: ([$routes[][] | select(.dst != "default" and (.dev | of_pod | not) and .type != "broadcast"
      and .protocol != "bird" and .protocol != "80") | .dst | select(test("^(fe80:|ff|::1$)") | not)]
      | (map(select(contains(":") | not)) | widest(45)) + (map(select(contains(":"))) | widest(12))),
    learned: ($learned | widest(8)),
    gateways: ([$routes[][] | select(.dst == "default") | .gateway // .nexthops[]?.gateway // empty] | unique | .[:6]),
    udpPorts: ($ports | lines | map(tonumber) | map(select(. < 32768)) | .[:100]),
    configs: ($configs | lines),
    rootOwnsDirs: ($owners == [0, 0]),
    kubeProxy: $proxy, proxyBackends: ($proxy_backends | lines), networkdPrunes: $prunes,
    name: $list.name, cniVersion: $list.cniVersion, chained: ($list.plugins // [])[1:]
  }')"
