#compdef dowse
# Takes the commands and options from dowse's own help, so it cannot fall behind.
local -a command choices
local dashes=${words[(i)--]}
if ((dashes < CURRENT)); then
  shift $dashes words
  ((CURRENT -= dashes))
  _normal
  return
fi
((CURRENT > 2)) && command=($words[2])
[[ $words[2] == ctl ]] && ((CURRENT > 3)) && command+=($words[3])
local pattern='/^Subcommands:/,/^$/s/^  \([a-z]\+\).*/\1/p'
[[ $PREFIX == -* ]] && pattern='s/^  \(-.,\)\?\(--[a-z-]*\).*/\2/p'
choices=($($words[1] $command --help 2>/dev/null | sed -n $pattern))
if (($#choices)); then compadd -a choices; else _files; fi
