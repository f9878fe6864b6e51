# shellcheck shell=sh
# keep_sources keep RANGE PEER_RANGES | delete [TABLE...]: keeps our table for as long as it runs, or deletes it and the others.
if [ "$1" = delete ]; then
  shift
  tables=$(nft list tables)
  for name in cni-migrate "$@"; do
    for family in ip ip6; do
      if echo "$tables" | grep -qx "table $family $name"; then nft delete table "$family" "$name"; fi
    done
  done
  exit
fi
trap 'exit 0' TERM

# The first chain that translates a connection ends the search, so this one comes first and maps the source to itself.
# It leaves alone what kube-proxy or portmap has marked for masquerading, and what the node helpers masquerade.
while true; do
  nft list table ip cni-migrate >/dev/null 2>&1 || nft -f - <<END
table ip cni-migrate {
  chain keep-sources {
    type nat hook postrouting priority 99;
    meta mark & 0x6000 != 0 return
    ip saddr $2 ip daddr { $3 } snat to ip saddr
    ct status dnat return
    ip saddr { $3 } ip daddr $2 snat to ip saddr
  }
}
END
  : >/tmp/converged
  sleep 5 &
  wait $!
done
