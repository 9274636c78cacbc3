VERSION := 0.1.0
BUILD ?= build

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
PACKAGES := libsystemd inih jansson libseccomp
COMPILE = -std=gnu11 -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -Idaemon $(WARNINGS) $(PACKAGE_CFLAGS)
PACKAGE_CFLAGS = $(shell pkg-config --cflags $(PACKAGES))
LIBS = -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lm

SOURCES := $(filter-out daemon/preload/%,$(wildcard daemon/*/*.c))

all: $(BUILD)/hugekeep

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/daemon.a: $(SOURCES:%.c=$(BUILD)/%.o)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/hugekeep: $(BUILD)/daemon/main.o $(BUILD)/daemon.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(BUILD)/daemon.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

clean:
	rm -rf $(BUILD)

.PHONY: all clean
.SECONDARY:
-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
