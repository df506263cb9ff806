# Pairs of neighbouring words, and lines with two capitals.
{ for (i = 2; i <= NF; i++) pairs[$(i - 1) " " $i] += 1 }
$0 ~ /[A-Z][a-z]+ [A-Z]/ { print $NF, $1 }
END { for (pair in pairs) if (pairs[pair] > most) most = pairs[pair]; print most }
