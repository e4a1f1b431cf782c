#!/usr/bin/env bash
# Poses as a Catch2 program. It has the cases in $CASES, and each does what its name says.
# What follows a colon is a tag, and no part of the name.
if [[ $1 == --list-tests ]]; then
    for case in $CASES; do
        name=${case%:*}
        echo "    <Name>${name//</\&lt;} </Name>"
    done
    exit
fi
status=0
for case in $CASES; do
    name=${case%:*}
    grep -qxF "\"${name//,/\\,}\"" "${!#}" || continue
    [[ $case == *vanish ]] && continue
    echo "  <TestCase name=\"${name//</\&lt;}\" tags=\"[fake]\">"
    result='success="true" skips="0"'
    case $case in
    *crash) kill -KILL $$ ;;
    *hang) sleep 600 ;;
    *breach) echo "soft-gpu: breach: zeFake: misuse" >&2 ;;
    *skip) result='success="true" skips="1"' ;;
    *mayfail) echo '    <Failure filename="/a/fake.cpp" line="5">' ;;
    *fail)
        echo '    <Expression success="false" type="CHECK" filename="/a/fake.cpp" line="7">'
        result='success="false" skips="0"' status=42
        ;;
    *signal)
        echo '    <FatalErrorCondition filename="/a/fake.cpp" line="9">'
        echo '    <OverallResult success="false" skips="0"/>'
        kill -KILL $$
        ;;
    *die_at_exit) trap 'kill -KILL $$' EXIT ;;
    esac
    echo "    <OverallResult $result/>"
done
exit $status
