# shellcheck shell=bash
# unpin_links PLUGIN HOST_LINK: deletes the pins of programs on the other plugin's links, now that those are gone.
links=$(ip -json link | jq -r '.[].ifname' | tr . -) # as Cilium spells them in the BPF file system
for pin in /sys/fs/bpf/cilium/devices/{*"$1"*,"${2//./-}"}; do
  grep -qxF "${pin##*/}" <<<"$links" || rm -rf "$pin"
done
