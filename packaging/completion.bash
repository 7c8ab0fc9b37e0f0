# shellcheck shell=bash
# Takes the commands and options from dowse's own help, so it cannot fall behind.
_dowse() {
  local word=${COMP_WORDS[COMP_CWORD]} before=("${COMP_WORDS[@]:1:COMP_CWORD-1}") choices
  local command=("${before[@]:0:1}")
  [[ ${before[0]-} != ctl ]] || command=("${before[@]:0:2}")
  COMPREPLY=()
  [[ " ${before[*]} " != *" -- "* ]] || return 0
  if [[ $word == -* ]]; then
    choices='s/^  \(-.,\)\?\(--[a-z-]*\).*/\2/p'
  else
    choices='/^Subcommands:/,/^$/s/^  \([a-z]\+\).*/\1/p'
  fi
  choices=$("$1" "${command[@]}" --help 2>/dev/null | sed -n "$choices")
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _dowse dowse
