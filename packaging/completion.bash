# shellcheck shell=bash
# Bash completion for spinshim. Every word comes from the command itself, so none goes out of date.

# Offers the lines of standard input that begin with $1. A profile's name is chosen by whoever
# started the program, so it never passes through `compgen -W`, which would expand it.
_spinshim_offer() {
    local line
    while IFS= read -r line; do
        printf -v line %q "$line"
        if [[ $line == "$1"* && $line != "''" ]]; then COMPREPLY+=("$line"); fi
    done
}

_spinshim_json_names() {
    "$1" "$2" --format json 2>/dev/null |
        sed -n 's/^    "name": "\([^"\\]*\)",\{0,1\}$/\1/p' | sort -u
}

_spinshim_values() {
    local program=$1 option=$2 current=$3
    case $option in
    *" BACKEND "*) _spinshim_offer "$current" < <(_spinshim_json_names "$program" backends) ;;
    *" TARGET "*) _spinshim_offer "$current" < <(_spinshim_json_names "$program" list) ;;
    *"one of: "*) _spinshim_offer "$current" < <(tr ' ' '\n' <<<"${option##*one of: }") ;;
    *--format* | *--kind* | *--sort* | *--stacks*)
        # These list their choices as "a|b", or as "a, b or c" with remarks in brackets.
        option=$(sed -E 's/ ?\([^)]*\)//g; s/ or /, /g; s/\|/, /g' <<<"$option")
        _spinshim_offer "$current" < <(grep -oE '\w+(, +\w+)+' <<<"$option" | tr -s ', ' '\n')
        ;;
    esac
}

_spinshim() {
    local program=${1/#\~/$HOME} current=$2 previous=$3 help options option index
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _spinshim_offer "$current" < <(printf '%s\n' --help --version
            "$program" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p')
        return
    fi
    for ((index = 2; index < COMP_CWORD; index++)); do
        if [[ ${COMP_WORDS[index]} != -- ]]; then continue; fi
        if declare -F _command_offset >/dev/null; then
            _command_offset $((index + 1))
        elif ((index + 1 == COMP_CWORD)); then
            _spinshim_offer "$current" < <(compgen -c -- "$current")
        fi
        return
    done

    help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null) || return 0
    options=$(sed -n '/^Options:/,/^$/p' <<<"$help")
    if [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi
    if [[ $previous =~ ^--?[a-zA-Z-]+$ ]]; then
        option=$(grep -E -- "^ +(${previous}, --[a-z-]+|(-., )?$previous) [^ ]" <<<"$options")
    fi
    if [[ -n ${option-} ]]; then
        _spinshim_values "$program" "$option" "$current"
    elif [[ $current == -* ]]; then
        _spinshim_offer "$current" < <(sed -nE 's/^ +(-., )?(--[a-z0-9-]+).*/\2/p' <<<"$options")
    elif [[ ${COMP_WORDS[1]} == set ]] && ((COMP_CWORD > 2)); then
        _spinshim_values "$program" " BACKEND " "$current"
    elif grep -qE '^Usage: spinshim [a-z]+ (\[?TARGET|A B)' <<<"$help"; then
        _spinshim_values "$program" " TARGET " "$current"
        _spinshim_offer "$current" < <(compgen -f -- "$current")
    fi
}

complete -o default -F _spinshim spinshim
