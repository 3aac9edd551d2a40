# `make` builds into build/ and installs nothing. `make help` lists the other targets.

BUILD ?= build
VERSION := $(shell cat VERSION)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

# The user's CFLAGS come last and win. `make lint` sets WERROR.
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes \
	-Wold-style-definition -Wformat=2 -Wundef -Wvla -Wwrite-strings $(WERROR)
BASE_CFLAGS := -std=c11 -D_GNU_SOURCE -I. -DSPINSHIM_VERSION='"$(VERSION)"' $(WARNINGS)
COMPILE = $(CC) $(BASE_CFLAGS) -MMD -MP

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean help

all:

include $(sort $(wildcard mk/*.mk))

clean: ## remove all that was built
	rm -rf $(BUILD)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile mk/*.mk | sort | \
		awk -F'|' '{ printf "  make %-14s %s\n", $$1, $$2 }'

-include $(shell find $(BUILD) -name '*.d' -type f 2>/dev/null)
