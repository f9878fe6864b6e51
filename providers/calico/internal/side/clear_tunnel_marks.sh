# shellcheck shell=bash
# clear_tunnel_marks keep PORT | remove: keeps the rule in place for as long as it runs, or takes it off the node.
if [[ $1 == remove ]]; then
  remove_rules '^cni-migrate-marks$' cni-migrate-marks
  exit
fi
trap 'exit 0' TERM

# The identity is in the tunnel's header by now. Only Cilium sets 0x400, so a pod cannot shed its own number by using the port.
rule=(OUTPUT -p udp --dport "$2" -m mark --mark 0x400/0xf00 -m comment --comment cni-migrate-marks -j MARK --set-xmark 0/0xffff0000)
while true; do
  # The mangle table comes before Felix's verdict in either backend.
  for backend in $(backends); do
    if "$backend" -w -t mangle -C "${rule[@]}" 2>/dev/null || "$backend" -w -t mangle -I "${rule[@]}"; then touch /tmp/converged; fi
  done
  sleep 5 &
  wait $!
done
