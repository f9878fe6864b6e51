# shellcheck shell=bash
# own_cni_dirs take|return SAVED DIRECTORY...: gives the directories to root, or back to the users that SAVED remembers.
saved=$(on_host "$2")

for directory in "${@:3}"; do
  path=$(on_host "$directory")
  [[ -d $path ]] || continue
  owner=$(stat -c %u "$path")
  if [[ $1 == take && $owner != 0 ]]; then
    echo "$owner $directory" >>"$saved"
    sync "$saved"
    chown 0 "$path"
  elif [[ $1 == return && $owner == 0 && -e $saved ]]; then
    while read -r owner name; do [[ $name != "$directory" ]] || chown "$owner" "$path"; done <"$saved"
  fi
done
[[ $1 == take ]] || rm -f "$saved"
