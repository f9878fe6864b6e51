# shellcheck shell=bash
# converge on|off CONF_DIR MODEL_FILE NEW_FILE ENTRY LINKS PEER_LINKS FORWARD_CHAIN NAT_CHAIN RANGES PEER_RANGES
# Keeps the node's switch on or off, and its rules in place, for as long as it runs. LINKS, the chains and RANGES are
# those of the plugin that works through iptables.
wanted=$1 conf=$(on_host "$2") model_file=$3 new_file=$4 entry=$5 links=$6 peer_links=$7 forward_chain=$8 nat_chain=$9
ranges4=() ranges6=()
for range in ${10}; do
  if [[ $range == *:* ]]; then ranges6+=("$range"); else ranges4+=("$range"); fi
done
read -ra peer_ranges <<<"${11}"
trap 'exit 0' TERM

# The helper that wants the opposite may still be stopping. Locking the directory leaves no file behind.
exec 9<"$conf"
flock 9 &
wait $!

# With an entry, the new list is the old one with its first plugin swapped. The runtime tears old pods down with the
# new list, so their host ports are released only if the name and the chained plugins stay.
set_switch() {
  if [[ $wanted == off ]]; then
    rm -f "$conf/$new_file" "$conf/.$new_file.tmp"
  elif [[ ! -s $conf/$new_file ]]; then
    jq --argjson entry "${entry:-null}" '.plugins[0] |= ($entry // .)' "$conf/$model_file" >"$conf/.$new_file.tmp" &&
      [[ -s $conf/.$new_file.tmp ]] && sync "$conf/.$new_file.tmp" && mv "$conf/.$new_file.tmp" "$conf/$new_file"
  fi
}

# keep_rules LISTER_OF_BACKENDS TABLE CHAIN JUMP before|after LIMIT RULE...
# Keeps our rules in order on one side of the plugin's jump, and in any case before the jump to LIMIT.
keep_rules() {
  local table=$2 chain=$3 jump=$4 side=$5 limit=$6 wanted=("${@:7}") ours='--comment "?cni-migrate' backend rules place positions rule
  ((${#wanted[@]})) || return 0
  for backend in $("$1"); do
    rules=$("$backend" -w -t "$table" -S "$chain" | grep '^-A') || continue
    grep -q -- "-j $jump\$" <<<"$rules" || continue
    place=$(awk -v jump="$jump" -v side="$side" -v limit="$limit" -v ours="$ours" '$0 ~ ours || place { next } { n++ }
      $NF == jump { place = n + (side == "after") } $NF == limit { place = n } END { print place }' <<<"$rules")
    positions=$(awk -v ours="$ours" '$0 ~ ours { printf "%d ", NR }' <<<"$rules")
    [[ $positions != "$(seq -s ' ' "$place" $((place + ${#wanted[@]} - 1))) " ]] || return 0
    {
      echo "*$table"
      awk -v ours="$ours" '$0 ~ ours { print "-D" substr($0, 3) }' <<<"$rules"
      for rule in "${wanted[@]}"; do echo "-I $chain $((place++)) -m comment --comment cni-migrate $rule"; done
      echo COMMIT
    } | "$backend-restore" -w --noflush
    return
  done
  echo "no jump to $jump yet" >&2
  return 1
}

# set_safety_net LISTER_OF_BACKENDS RANGE...
# Until the bridge has seen one of the plugin's pods, its requests and their replies take different tunnels, and
# kube-proxy drops the replies as invalid. These rules go after the plugin's verdict, and in any case
# before that drop: kube-proxy puts itself first as it starts, and the plugin may take minutes to notice.
set_safety_net() {
  local range rules=()
  for range in "${@:2}"; do rules+=("-d $range -i $peer_links+ ! -o $links+ -j ACCEPT"); done
  keep_rules "$1" filter FORWARD "$forward_chain" after KUBE-FORWARD "${rules[@]}"
}

# The plugin would masquerade between the two networks, and not from its peer's to the outside.
set_masquerading() {
  local range peer spared=() masqueraded=()
  [[ -n $nat_chain ]] || return 0
  for peer in "${peer_ranges[@]}"; do
    for range in "${ranges4[@]}" "${peer_ranges[@]}"; do spared+=("-s $peer -d $range -j RETURN"); done
    for range in "${ranges4[@]}"; do spared+=("-s $range -d $peer -j RETURN"); done
    masqueraded+=("-s $peer ! -d 224.0.0.0/4 -j MASQUERADE")
  done
  keep_rules backends nat POSTROUTING "$nat_chain" before '' "${spared[@]}" "${masqueraded[@]}"
}

# A reboot, or a program that restarts and puts its own rules first, undoes ours at any time.
while true; do
  pause=1
  if set_switch && set_safety_net backends "${ranges4[@]}" && set_safety_net ipv6_backends "${ranges6[@]}" && set_masquerading; then
    touch /tmp/converged
    pause=5
  fi
  sleep "$pause" 9<&- &
  wait $!
done
