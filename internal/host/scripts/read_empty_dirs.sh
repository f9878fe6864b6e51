# shellcheck shell=bash
# read_empty_dirs [POD_UID VOLUME]...: reports a line for each emptyDir volume: "empty", "data BYTES", "more BYTES" if it
# was not counted to its end, "missing" or "unreadable". It opens no file in a volume, and changes nothing.

# pods_directory: where the kubelet keeps its pods. This container's termination log is mounted from
# PODS/UID/containers/NAME/ID. The kernel gives that path within its file system, so each of the node's mounts of it is tried.
pods_directory() {
  local device root point log_device='' log_path='' log
  while read -r _ _ device root point _; do
    if [[ $point == /dev/termination-log ]]; then log_device=$device log_path=$root; fi
  done </proc/self/mountinfo
  while read -r _ _ device root point _; do
    [[ $device == "$log_device" && $log_path == "${root%/}"/* ]] || continue
    log=/proc/1/root${point%/}${log_path#"${root%/}"}
    log=${log//\\040/ }
    if [[ $log == */containers/*/* && $log -ef /dev/termination-log ]]; then
      printf '%s\n' "${log%/*/containers/*/*}"
      return
    fi
  done </proc/1/mountinfo
  return 1
}

# contents DIRECTORY: the line for one volume. Only a search that has ended without an error can call it empty.
contents() {
  local bytes complete=true
  if [[ ! -d $1 || -L $1 ]]; then
    echo missing
    return
  fi
  bytes=$(timeout 20 find "$1" ! -type d ! -type s ! -type p ! \( -type f -size 0 \) -printf '%s\n' 2>/dev/null |
    awk '{ sum += $1 } NR == 10000 { exit 1 } END { if (NR) printf "%.0f", sum }') || complete=false
  case $complete,$bytes in
    true,) echo empty ;;
    false,) echo unreadable ;;
    true,*) echo "data $bytes" ;;
    *) echo "more $bytes" ;;
  esac
}

pods=$(pods_directory) || pods=''
report "$(while (($#)); do
  if [[ -n $pods ]]; then contents "$pods/$1/volumes/kubernetes.io~empty-dir/$2"; else echo missing; fi
  shift 2
done)"
