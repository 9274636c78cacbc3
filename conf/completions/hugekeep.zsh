#compdef hugekeep
# Commands, options and formats come from hugekeep's --help, so they cannot drift.

local program=$words[1] command line action
local -a commands specs clusters match mbegin mend state

for line in ${(f)"$($program --help 2>/dev/null)"}; do
    [[ $line =~ '^  ([a-z]+) +(.*)' ]] && commands+=("$match[1]:$match[2]")
done
for line in ${words[2,CURRENT-1]}; do
    (( ${commands[(I)${(b)line}:*]} )) && command=$line && break
done

for line in ${(f)"$($program $command --help 2>/dev/null)"}; do
    [[ $line =~ '^  (-(.),|   ) (--[-a-z]+) ([A-Z=]*) +(.*)' ]] || continue
    case $match[4] in
        DIR) action=_directories ;;
        FILE | BINARY) action=_files ;;
        FORMAT) action="(${match[5]//|/ })" ;;
        NAME) action='->cluster' ;;
        *) action=' ' ;;
    esac
    action="[${match[5]//[][]/}]${match[4]:+:$match[4]:$action}"
    specs+=("*$match[3]${match[4]:+=}$action" ${match[2]:+"*-$match[2]$action"})
done
[[ $command == exec ]] && specs+=('*:: :_normal')

_arguments -S $specs '1: :->command' && return
case $state in
    command) _describe command commands ;;
    cluster)
        clusters=(${(f)"$($program status --json 2>/dev/null | sed -nE 's,.*"name": ?"([^"\\]+)".*,\1,p')"})
        compadd -a clusters
        ;;
esac
