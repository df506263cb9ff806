#!/bin/sh
# Stands in for depot_tools' own. It uploads nothing.
set -eu
echo "gsutil.py $*" >>"$CALLS"
test "$1 $2 $3 $4 $#" = "cp -n -a public-read 6"
test -s "$5"
