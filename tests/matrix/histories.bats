#!/usr/bin/env bats
# The histories of tests/unit, thirty times as many, and built without sanitizers.

@test "histories: the rules hold in 300,000" {
    HISTORIES=300000 "$BUILD/tests/unit/history_test"
}
