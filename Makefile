# `make` builds into build/ and installs nothing. `make help` lists the other targets.

# Not from the environment, since `make clean` removes it.
BUILD = build
VERSION := $(shell cat VERSION)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

# The user's CFLAGS come last and win. `make lint` sets WERROR.
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes \
	-Wold-style-definition -Wformat=2 -Wundef -Wvla -Wwrite-strings $(WERROR)
# Named constants are enumerators here, and newer clangs would object to arithmetic with them.
WARNINGS := $(WARNINGS) $(if $(findstring clang,$(shell $(CC) --version 2>/dev/null)), \
	-Wno-enum-float-conversion -Wno-enum-enum-conversion)
BASE_CFLAGS := -std=c11 -D_GNU_SOURCE -I. -DSPINSHIM_VERSION='"$(VERSION)"' $(WARNINGS)
# `make DEBUG=yes` asserts the invariants.
BASE_CFLAGS += $(if $(DEBUG),,-DNDEBUG)
BASE_CFLAGS += -include compat/old_systems.h -idirafter compat
COMPILE = $(CC) $(BASE_CFLAGS) -MMD -MP

# Targets that install packages build in a second make, which looks for them only afterwards.
JOBS ?= $(shell nproc)
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean help

all:

# Each may use what those before it define.
include $(addprefix mk/,library.mk tools.mk bench.mk requirements.mk install.mk extension.mk \
	test-sources.mk test.mk sanitize.mk fuzz.mk lint.mk demo.mk)

clean: ## remove all that was built
	rm -rf $(BUILD)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile mk/*.mk | sort | \
		awk -F'|' '{ printf "  make %-19s %s\n", $$1, $$2 }'

# The tests keep an earlier release and whole systems in there too, with other files of such names.
-include $(shell find $(wildcard $(BUILD)/*-objects $(BUILD)/peers) /dev/null -name '*.d' -type f)
