# shellcheck shell=bash
# Offers what migrate itself lists, and file names where that is nothing. Only a command's name is passed on, so no line is ever run.
_migrate() {
  local word=${COMP_WORDS[COMP_CWORD]} asked=()
  COMPREPLY=()
  if ((COMP_CWORD > 1)) && [[ ${COMP_WORDS[1]} != -* ]]; then asked+=("${COMP_WORDS[1]}"); fi
  if [[ $word == -* ]]; then asked+=(-); elif ((COMP_CWORD > 1)); then return; fi
  while read -r word; do COMPREPLY+=("$word"); done < <(compgen -W "$(SHELL='' "$1" "${asked[@]}" --generate-bash-completion 2>/dev/null)" -- "$word")
}
complete -o default -F _migrate migrate
