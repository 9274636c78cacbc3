# Runs a page of the manual. docs/contributing.md tells how its commands and files are written.

# steps_of PAGE: each command or file as a line of shell, followed by the lines that it should print, each
# after a tab.
steps_of() {
    awk '/^```/ { kind = kind ? "" : substr($0, 4); path = ""; next }
         kind == "console" && /^\$ / { print substr($0, 3); next }
         kind == "console" { print "\t" $0 }
         kind == "ini" && !path { path = $2; print ": >" path; next }
         kind == "ini" { gsub(/\047/, "\047\\\047\047"); print "echo \047" $0 "\047 >>" path }' "$1"
}

# Sizes, ids and times vary with the machine, and with them the columns' widths and the bars.
without_figures() { sed -E 's/\[[#.]+\]//; s/[0-9.]+[kMG]?B?//g; s/[[:space:]]+//g'; }

# shows OUTPUT LINES: each of the lines is a part of one of the output's, so a page may wrap a long one.
shows() {
    local line printed
    printed=$(without_figures <<<"$1")
    while read -r line; do
        [[ $printed == *"$line"* ]] || return
    done < <(without_figures <<<"$2")
}

# One that shows no output has to succeed. A question is asked again until the daemon has caught up.
run_step() {
    local output status deadline=$((SECONDS + 120))
    echo "\$ $2"
    while true; do
        status=0
        output=$("$1" "$2" 2>&1) || status=$?
        if [[ $3 ]]; then shows "$output" "$3" && return; else ((status)) || return 0; fi
        [[ $2 =~ hugekeep\ (status|check)|kubectl\ get ]] || break
        ((SECONDS < deadline)) || break
        sleep 2
    done
    printf '%s\n' "$output" "It exited with $status. The page has:" "$3"
    return 1
}

# follow_page RUNNER PAGE: RUNNER takes a line of shell.
follow_page() {
    local steps line command='' shown=''
    mapfile -t steps < <(steps_of "$2")
    ((${#steps[@]}))
    for line in "${steps[@]}" ''; do
        if [[ $line == $'\t'* ]]; then
            shown+=$line$'\n'
            continue
        fi
        [[ ! $command ]] || run_step "$1" "$command" "$shown" || return
        command=$line shown=''
    done
}
