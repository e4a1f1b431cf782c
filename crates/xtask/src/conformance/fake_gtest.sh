#!/bin/sh
# Speaks like a GoogleTest program, for the runner's tests. Each word of TESTS is a test that does
# what its name says.

if [ "$1" = --gtest_list_tests ]; then
    echo Fake.
    for test in $TESTS; do
        echo "  $test"
        case $test in *_crash_in_listing) kill -KILL $$ ;; esac
    done
    exit
fi

status=0
for test in $(sed 's/^--gtest_filter=//; s/:/ /g' "${1#--gtest_flagfile=}"); do
    case $test in *_vanish) continue ;; esac
    echo "[ RUN      ] $test"
    result='       OK '
    case $test in
    *_fail) printf '/x/fake.cpp:1: Failure\nwrong\n\n'; result='  FAILED  ' status=1 ;;
    *_skip) result='  SKIPPED ' ;;
    *_crash) printf 'last words'; kill -KILL $$ ;;
    *_exit_early) exit 0 ;;
    *_hang) while sleep 0.1; do echo waiting; done ;;
    *_crash_at_exit) trap 'kill -KILL $$' EXIT ;;
    *_fail_at_exit) trap 'printf "/x/fake.cpp:2: Failure\ntear-down\n"' EXIT ;;
    esac
    echo "[$result] $test (0 ms)"
done
exit $status
