# shellcheck shell=bash
# The words come from `lockstep --help`, so they cannot fall out of date.
_lockstep() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words path=()
  ((COMP_CWORD < 2)) || [[ ${COMP_WORDS[1]} == -* ]] || path=("${COMP_WORDS[1]}")
  [[ ${path[0]:-} != audit ]] || ((COMP_CWORD < 3)) || path+=("${COMP_WORDS[2]}")
  if [[ ${path[0]:-} == exec || $previous =~ ^(--attach|--check|--path|--key|--against|--output|-o)$ ]]; then
    return
  elif [[ $previous == --mode ]]; then
    words="auto ask plan"
  elif [[ $previous == --effort ]]; then
    words="off low medium high max"
  elif [[ $previous == --resume || (${path[*]} =~ ^(audit .+|turns|diff|undo|redo|fork)$ && $word != -*) ]]; then
    words=$(lockstep sessions 2>/dev/null | cut -d' ' -f1)
  elif [[ ${path[*]} =~ ^(merge|discard)$ && $word != -* ]]; then
    words=$(lockstep drafts 2>/dev/null | grep -E '^[^ ]+  (open|merged) ' | cut -d' ' -f1)
  elif [[ $word == -* ]]; then
    words=$(lockstep "${path[@]}" --help 2>/dev/null | grep -oE -- '(^ +|,)--[a-z-]+' | tr -d ,)
  else
    words=$(lockstep "${path[@]}" --help 2>/dev/null |
      sed -n '/^Subcommands:/I,$s/^  \([a-z]\{1,\}\) .*/\1/p')
  fi
  local candidate
  COMPREPLY=()
  while read -r candidate; do
    [[ -z $candidate || $candidate != "$word"* ]] || COMPREPLY+=("$candidate")
  done < <(tr -s ' ' '\n' <<<"$words")
}
complete -o default -F _lockstep lockstep
