# While make tests a cross build, each program that it links moves aside for a script that starts it.
if [ -n "${HOTFORGE_RUNNER_SCRIPT:-}" ]; then
    "$@" || exit
    output=a.out previous=''
    for word do
        case $word in -c | -S | -E | -M | -MM | -r | -shared) exit 0 ;; esac
        [ "$previous" != -o ] || output=$word
        previous=$word
    done
    [ -x "$output" ] || exit 0
    mv "$output" "$output.target" && printf %s "$HOTFORGE_RUNNER_SCRIPT" >"$output" && chmod 755 "$output"
    exit
fi
