# Fields, arrays, patterns, substitution, arithmetic and formatted output.
function clamp(x) { return x > 50 ? 50 : x }
/[0-9]+\.[0-9]+/ { decimals++ }
{
    for (i = 1; i <= NF; i++) { count[tolower($i)]++; letters += length($i) }
    if (NR % 3 == 0 && $2 != "the") total += clamp($1 * 2 - NF) / 3
    line = $0; changed += gsub(/[aeiou]+/, "_", line)
    n = split(line, parts, "_"); tail = substr(parts[n], 1, 3) "-" index(line, " ")
    printf "%d %s\n", NR, tail
}
END { for (word in count) kinds++; print kinds, letters, total, changed, decimals }
