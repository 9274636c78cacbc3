# make up, make down    run hugekeep on this machine, and undo that (as root)
# make, make install    build into $(BUILD); install under DESTDIR and PREFIX
# make deb, make rpm    packages, in $(BUILD)/packages
# make test             and the other checks: see tests/tests.mk

VERSION := 0.2.0
BUILD ?= build

PREFIX ?= /usr/local
UNITDIR ?= $(PREFIX)/lib/systemd/system

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
PACKAGES := libsystemd inih jansson libseccomp
COMPILE = -std=gnu11 -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -Idaemon $(WARNINGS) $(PACKAGE_CFLAGS)
PACKAGE_CFLAGS = $(shell pkg-config --cflags $(PACKAGES))
LIBS = -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lm

PRELOAD_SOURCES := $(wildcard daemon/preload/*.c)
SOURCES := $(filter-out $(PRELOAD_SOURCES),$(wildcard daemon/*/*.c daemon/*/*/*.c))
BASE_SOURCES := $(wildcard daemon/base/*.c)
MANUALS := $(patsubst docs/%.scd,$(BUILD)/%,$(wildcard docs/*.scd))

NEED := conf/scripts/need.sh
LAYOUT := BUILD='$(BUILD)' DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' UNITDIR='$(UNITDIR)'

all: $(BUILD)/hugekeep $(BUILD)/libhugekeep.so

# $(call variant,FOLDER,COMPILER,FLAGS): objects and daemon.a, built one way, in their own folder.
# They depend on this file for the version, which is compiled in.
define variant
$(1)/%.o: %.c Makefile
	@mkdir -p $$(@D)
	$(2) $$(COMPILE) $$(CPPFLAGS) $(3) -MMD -MP -c -o $$@ $$<

$(1)/daemon.a: $$(SOURCES:%.c=$(1)/%.o)
endef

$(eval $(call variant,$(BUILD),$$(CC),$$(CFLAGS)))
$(eval $(call variant,$(BUILD)/pic,$$(CC),$$(CFLAGS) -fPIC -fvisibility=hidden -ffunction-sections))
$(BUILD)/pic/base.a: $(BASE_SOURCES:%.c=$(BUILD)/pic/%.o)

$(BUILD)/%.a:
	@mkdir -p $(@D) && rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/hugekeep: $(BUILD)/daemon/main.o $(BUILD)/daemon.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# It runs inside postgres, so it links libc and nothing else.
$(BUILD)/libhugekeep.so: $(PRELOAD_SOURCES:%.c=$(BUILD)/pic/%.o) $(BUILD)/pic/base.a
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs,-z,now,--gc-sections -o $@ $^

$(MANUALS): $(BUILD)/%: docs/%.scd
	@mkdir -p $(@D)
	scdoc <$< >$@

install: all $(MANUALS)
	$(LAYOUT) conf/scripts/files.sh install

uninstall:
	$(LAYOUT) conf/scripts/files.sh uninstall

up:
	@conf/scripts/host.sh check
	@$(NEED) conf/packages.txt
	@$(MAKE) -s install
	@$(LAYOUT) conf/scripts/host.sh up

down:
	@conf/scripts/host.sh check
	@$(LAYOUT) conf/scripts/host.sh down

deb rpm:
	@$(NEED) conf/packages.txt conf/packages-$@.txt
	@BUILD='$(BUILD)' conf/scripts/package.sh $@ $(VERSION)

clean:
	rm -rf $(BUILD)

include tests/tests.mk

.PHONY: all install uninstall up down deb rpm clean
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-print-directory
-include $(wildcard $(addprefix $(BUILD)/,*/*.d */*/*.d */*/*/*.d */*/*/*/*.d))
