# One line for a figure's samples (figure, variant, round, value): see show and ratio in common.bash.

$1 == figure && $2 == variant { values[$3] = $4 }
$1 == figure && $2 == base { bases[$3] = $4 }

function number(value) {
    return sprintf(base != "" && value < 10 ? "%.3f" : value < 100 ? "%.2f" : "%.0f", value)
}

function verdict(    words, last, judged) {
    if (!(last = split(target, words, " ")))
        return ""
    judged = words[1] != "all" ? median : words[last - 1] == "<=" ? sorted[count] : sorted[1]
    if (words[last - 1] == "<=" ? judged <= words[last] : judged >= words[last])
        return "  target " target ": met"
    return "  target " target ": MISSED"
}

# A column is 0.01, from 0.85 to 1.35; what lies beyond is drawn at the edge.
function column(value) {
    return value < 0.85 ? 0 : value > 1.35 ? 50 : int((value - 0.85) * 100 + 0.5)
}

function whiskers(    at, line) {
    for (at = 0; at <= column(sorted[count]) || at <= column(1); at++)
        line = line (at == column(median) ? "o" : at == column(1) ? "|" \
                     : at >= column(sorted[1]) && at <= column(sorted[count]) ? "-" : " ")
    return line
}

END {
    for (round in values) {
        value = base == "" ? values[round] + 0 : values[round] / bases[round]
        for (at = ++count; at > 1 && sorted[at - 1] > value; at--)
            sorted[at] = sorted[at - 1]
        sorted[at] = value
    }
    if (!count) {
        print figure ": no samples of " variant > "/dev/stderr"
        exit 1
    }
    median = (sorted[int((count + 1) / 2)] + sorted[int(count / 2) + 1]) / 2
    if (label)
        printf "%s\t%f\t%f\t%f\n", label, median, sorted[1], sorted[count]
    else if (chart)
        printf "  %-14s %.2f  %s\n", variant, median, whiskers()
    else
        printf "%-64s %8s [%s, %s] of %d%s\n", figure ": " variant (base == "" ? "" : " / " base),
               number(median), number(sorted[1]), number(sorted[count]), count, verdict()
}
