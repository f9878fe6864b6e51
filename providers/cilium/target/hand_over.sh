# shellcheck shell=bash
# hand_over CONF_DIR CONF_FILE CONFIG SAVED...: writes the CNI config if the node lacks it, and forgets the way back.
conf=$(on_host "$1")
if [[ ! -s $conf/$2 ]]; then
  printf '%s\n' "$3" >"$conf/.$2.new"
  mv "$conf/.$2.new" "$conf/$2"
fi
for saved in "${@:4}"; do rm -f "$(on_host "$saved")"; done
