# make bench       the benchmarks of docs/performance.md, as root on a quiet machine with empty pools
#                  ONLY=NAME keeps the parts whose names contain NAME; EFFORT=300 runs three times the rounds
# make bench-full-cache
#                  growth with the page cache full; apart, since it evicts all that the machine has cached

BENCH_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/*.c))
BENCH_PARTS := $(call only,$(filter-out %/full-cache.sh,$(sort $(wildcard tests/bench/*.sh))))
BENCH := BUILD='$(abspath $(BUILD))' HUGEKEEP='$(abspath $(BUILD))/hugekeep'

$(BENCH_TOOLS): %: %.o $(BUILD)/daemon.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

bench:
	$(if $(BENCH_PARTS),,$(error no script in tests/bench has "$(ONLY)" in its name))
	@+$(call prepare,bench,all $(TOOLS) $(BENCH_TOOLS))
	@status=0; for part in $(BENCH_PARTS); do $(BENCH) $$part || status=1; done; exit $$status

bench-full-cache:
	@+$(call prepare,bench,all $(BENCH_TOOLS))
	@$(BENCH) tests/bench/full-cache.sh

.PHONY: bench bench-full-cache
