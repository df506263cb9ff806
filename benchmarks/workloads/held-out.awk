# Fills lines to 60 columns, and sums the numbers that it meets.
function flush() { print out; out = "" }
{
    i = 0
    while (++i <= NF) {
        if (length(out) + length($i) >= 60) flush()
        out = out " " $i
        if (match($i, /^[0-9]+/)) sum[RLENGTH] += substr($i, RSTART, RLENGTH)
    }
}
END { flush(); for (digits in sum) printf "%s %.1f\n", digits, sum[digits] }
