# An SVG of bars with ranges, from lines of "label, median, least, most" with tabs between.

{ label[NR] = $1; median[NR] = $2; least[NR] = $3; most[NR] = $4; top = $4 > top ? $4 : top }

function x(value) { return 250 + value / top * 400 }

END {
    height = 60 + NR * 30
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"%d\"", height
    print " font-family=\"sans-serif\" font-size=\"13\">"
    print "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>"
    printf "<text x=\"10\" y=\"22\" font-weight=\"bold\">%s</text>\n", title
    for (row = 1; row <= NR; row++) {
        y = 20 + row * 30
        printf "<text x=\"240\" y=\"%d\" text-anchor=\"end\">%s</text>\n", y + 5, label[row]
        printf "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"20\" fill=\"#7aa6d2\"/>\n", x(0), y - 10, x(median[row]) - x(0)
        printf "<path d=\"M%d %dH%d\" stroke=\"black\"/>\n", x(least[row]), y, x(most[row])
        printf "<text x=\"%d\" y=\"%d\">%.2f</text>\n", x(most[row]) + 8, y + 5, median[row]
    }
    printf "<path d=\"M%d 35V%d\" stroke=\"gray\" stroke-dasharray=\"4\"/>\n", x(1), height - 22
    printf "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\" fill=\"gray\">small pages</text>\n", x(1), height - 8
    print "</svg>"
}
