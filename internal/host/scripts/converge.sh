# shellcheck shell=bash
# converge on|off CONF_DIR OLD_FILE NEW_FILE ENTRY OLD_LINKS NEW_LINKS OLD_CHAIN OLD_RANGE...
# Keeps the node's switch on or off, and its safety net in place, for as long as it runs.
wanted=$1 conf=$(on_host "$2") old_file=$3 new_file=$4 entry=$5 old_links=$6 new_links=$7 old_chain=$8
ranges4=() ranges6=()
for range in "${@:9}"; do
  if [[ $range == *:* ]]; then ranges6+=("$range"); else ranges4+=("$range"); fi
done
trap 'exit 0' TERM

# The helper that wants the opposite may still be stopping. Locking the directory leaves no file behind.
exec 9<"$conf"
flock 9 &
wait $!

# The new list is the old one with its first plugin swapped. The runtime tears old pods down with the
# new list, so their host ports are released only if the name and the chained plugins stay.
set_switch() {
  if [[ $wanted == off ]]; then
    rm -f "$conf/$new_file" "$conf/.$new_file.tmp"
  elif [[ ! -s $conf/$new_file ]]; then
    jq --argjson entry "$entry" '.plugins[0] = $entry' "$conf/$old_file" >"$conf/.$new_file.tmp" &&
      [[ -s $conf/.$new_file.tmp ]] && sync "$conf/.$new_file.tmp" && mv "$conf/.$new_file.tmp" "$conf/$new_file"
  fi
}

# set_safety_net LISTER_OF_BACKENDS RANGE...
# Until the bridge has seen an old pod, its requests and their replies take different tunnels, and
# kube-proxy drops the replies as invalid. These rules go after the old plugin's verdict, and in any case
# before that drop: kube-proxy puts itself first as it starts, and the old plugin may take minutes to notice.
set_safety_net() {
  local backend rules place positions range ranges=("${@:2}") ours='--comment "?cni-migrate'
  ((${#ranges[@]})) || return 0
  for backend in $("$1"); do
    rules=$("$backend" -w -S FORWARD | grep '^-A') || continue
    grep -q -- "-j $old_chain\$" <<<"$rules" || continue
    place=$(awk -v chain="$old_chain" -v ours="$ours" '$0 ~ ours || place { next } { n++ }
      $NF == chain { place = n + 1 } $NF == "KUBE-FORWARD" { place = n } END { print place }' <<<"$rules")
    positions=$(awk -v ours="$ours" '$0 ~ ours { printf "%d ", NR }' <<<"$rules")
    [[ $positions != "$(seq -s ' ' "$place" $((place + ${#ranges[@]} - 1))) " ]] || return 0
    {
      echo '*filter'
      awk -v ours="$ours" '$0 ~ ours { print "-D" substr($0, 3) }' <<<"$rules"
      for range in "${ranges[@]}"; do
        echo "-I FORWARD $place -d $range -i $new_links+ ! -o $old_links+ -m comment --comment cni-migrate -j ACCEPT"
      done
      echo COMMIT
    } | "$backend-restore" -w --noflush
    return
  done
  echo "no jump to $old_chain yet" >&2
  return 1
}

# A reboot, or a program that restarts and puts its own rules first, undoes the net at any time.
while true; do
  pause=1
  if set_switch && set_safety_net backends "${ranges4[@]}" && set_safety_net ipv6_backends "${ranges6[@]}"; then
    touch /tmp/converged
    pause=5
  fi
  sleep "$pause" 9<&- &
  wait $!
done
