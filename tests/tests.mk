# make test        the unit and system tests that fit into five minutes (as root)
# make test-slow   the rest of them, and a few seconds of fuzzing
# make test-unit, make test-system, make test-boot
#                  one whole layer; ONLY=NAME keeps the files whose names contain NAME
# make test-matrix what is too slow for CI
# make fuzz        each fuzz target for FUZZ_SECONDS
# make lint        formatting, static analysis, compiler warnings
# Each installs the Debian packages that it lacks, from the lists in tests/packages/.
#
# make check       for package builds: the unit tests, built like the program; installs nothing, needs no root

FUZZ_SECONDS ?= 600
GUEST_JOBS ?= 2

only = $(foreach file,$(1),$(if $(ONLY),$(if $(findstring $(ONLY),$(notdir $(file))),$(file)),$(file)))

UNIT_HELPERS := $(filter-out %_test.c,$(wildcard tests/unit/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/sanitized/%,$(call only,$(wildcard tests/unit/*_test.c)))
# The kernel's contract is left out: as root it would change the pools of the machine that builds.
CHECKS := $(patsubst %.c,$(BUILD)/%,$(filter-out %/kernel_contract_test.c,$(wildcard tests/unit/*_test.c)))
FUZZERS := $(patsubst %.c,$(BUILD)/fuzzed/%,$(call only,$(wildcard tests/fuzz/*_fuzz.c)))
TOOL_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
TOOLS := $(TOOL_PROGRAMS) $(BUILD)/tests/tools/fake_clock.so
SYSTEM_TESTS := $(call only,$(wildcard tests/system/*.bats))
QUICK_SYSTEM_TESTS = $(call only,$(shell grep -L '^. bats file_tags=slow' tests/system/*.bats))
SLOW_SYSTEM_TESTS = $(call only,$(shell grep -l '^. bats .*_tags=slow' tests/system/*.bats))
SLOW_UNIT_TESTS := $(filter %/history_test,$(UNIT_TESTS))
# The longest go first, so that neither of the two guests is left to run alone at the end.
LONG_BOOT_TESTS := $(addprefix tests/boot/,systemd.bats cgroups.bats packages.bats)
BOOT_TESTS := $(call only,$(LONG_BOOT_TESTS) $(filter-out $(LONG_BOOT_TESTS),$(wildcard tests/boot/*.bats)))
MATRIX_TESTS := $(call only,$(wildcard tests/matrix/*.bats))

SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
$(eval $(call variant,$(BUILD)/sanitized,$$(CC),$$(SANITIZE)))
$(eval $(call variant,$(BUILD)/fuzzed,clang,$$(SANITIZE) -fsanitize=fuzzer-no-link))
$(BUILD)/sanitized/helpers.a: $(UNIT_HELPERS:%.c=$(BUILD)/sanitized/%.o)

$(UNIT_TESTS): %: %.o $(BUILD)/sanitized/helpers.a $(BUILD)/sanitized/daemon.a
	$(CC) $(SANITIZE) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

$(BUILD)/helpers.a: $(UNIT_HELPERS:%.c=$(BUILD)/%.o)

$(CHECKS): %: %.o $(BUILD)/helpers.a $(BUILD)/daemon.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

$(FUZZERS): %: %.o $(BUILD)/fuzzed/daemon.a
	clang $(SANITIZE) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBS)

$(TOOL_PROGRAMS): %: %.o $(BUILD)/daemon.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/tests/tools/fake_clock.so: tests/system/fake_clock.c
	@mkdir -p $(@D)
	$(CC) -shared -fPIC -D_GNU_SOURCE -o $@ $<

tools: $(TOOLS)

# $(call prepare,LISTS,TARGETS): a make of its own, since the packages must be there before it starts.
prepare = $(NEED) conf/packages.txt $(1:%=tests/packages/%.txt) && $(MAKE) -s $(PARALLEL) $(2)
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
RUN := BUILD='$(abspath $(BUILD))' tests/run.sh

test:
	@+$(call prepare,test,all $(TOOLS))
	@TAGS='!slow' HISTORIES=500 MAKE_MEANWHILE='BUILD=$(BUILD) $(UNIT_TESTS)' $(RUN) $(UNIT_TESTS) $(QUICK_SYSTEM_TESTS)

test-slow:
	@+$(call prepare,test,all $(TOOLS))
	@TAGS=slow FUZZ_SECONDS=3 MAKE_MEANWHILE='BUILD=$(BUILD) $(SLOW_UNIT_TESTS) $(FUZZERS)' \
		$(RUN) $(SLOW_SYSTEM_TESTS) $(SLOW_UNIT_TESTS) $(FUZZERS)

check: $(CHECKS)
	@HISTORIES=500 ALLOWED_SKIPS= $(RUN) $(CHECKS)

test-unit:
	@+$(call prepare,test,$(UNIT_TESTS))
	@$(RUN) $(UNIT_TESTS)

test-system:
	@+$(call prepare,test,all $(TOOLS))
	@$(RUN) $(SYSTEM_TESTS)

test-boot:
	@+$(call prepare,boot,all $(MANUALS) $(TOOLS))
	@JOBS=$(GUEST_JOBS) $(RUN) $(BOOT_TESTS)

test-matrix:
	@+$(call prepare,test boot matrix,all $(MANUALS) $(TOOLS) $(BUILD)/tests/unit/history_test)
	@$(RUN) $(MATRIX_TESTS)

fuzz:
	@+$(call prepare,test,$(FUZZERS))
	@FUZZ_SECONDS=$(FUZZ_SECONDS) $(RUN) $(FUZZERS)

lint:
	@$(NEED) conf/packages.txt tests/packages/lint.txt
	@tests/lint.sh $(COMPILE)

.PHONY: tools check test test-slow test-unit test-system test-boot test-matrix fuzz lint
include $(wildcard tests/*/*.mk)
