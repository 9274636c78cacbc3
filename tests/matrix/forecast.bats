#!/usr/bin/env bats
# The random starts of tests/system/forecast.bats, twenty-five times as many.

@test "forecast: none of 1,000 starts goes otherwise" {
    cd "$BATS_TEST_DIRNAME/../.."
    TAGS=slow STARTS=1000 tests/run.sh tests/system/forecast.bats
}
