# Completion for hugekeep. Commands, options and formats come from its --help, so they cannot drift.

_hugekeep_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$current")
}

_hugekeep() {
    local program=$1 current=$2 previous=$3 commands command='' index word help kind
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    commands=$("$program" --help 2>/dev/null | sed -nE 's/^  ([a-z]+) .*/\1/p')
    for ((index = 1; index < COMP_CWORD; index++)); do
        word=${COMP_WORDS[index]}
        if [[ $word == -- ]]; then
            declare -F _command_offset >/dev/null && _command_offset $((index + 1))
            return
        fi
        [[ ! $command && $'\n'$commands$'\n' == *$'\n'$word$'\n'* ]] && command=$word
    done

    help=$("$program" ${command:+"$command"} --help 2>/dev/null)
    [[ $previous =~ ^-[-a-zA-Z]+$ && $help =~ \ $previous(,\ --[-a-z]+)?\ ([A-Z=]+)\ +([^$'\n']*) ]] &&
        kind=${BASH_REMATCH[2]}
    case ${kind-} in
        DIR | FILE | BINARY)
            compopt -o filenames 2>/dev/null
            if [[ $kind == DIR ]]; then _hugekeep_offer -d; else _hugekeep_offer -f; fi
            ;;
        FORMAT) _hugekeep_offer -W "${BASH_REMATCH[3]//|/ }" ;;
        NAME)
            # Not through compgen -W, which would expand whatever a cluster's owner put in the name.
            COMPREPLY=()
            while read -r word; do
                [[ $word == "$current"* ]] && COMPREPLY+=("$word")
            done < <("$program" status --json 2>/dev/null | sed -nE 's,.*"name": ?"([-_./[:alnum:]]+)".*,\1,p')
            ;;
        ?*) COMPREPLY=() ;;
        *)
            if [[ $command || $current == -* ]]; then
                _hugekeep_offer -W "$(sed -nE 's/^  (-.,|   ) (--[-a-z]+).*/\2/p' <<<"$help")"
            else
                _hugekeep_offer -W "$commands"
            fi
            ;;
    esac
}

complete -F _hugekeep hugekeep
