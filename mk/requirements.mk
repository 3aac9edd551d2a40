# The check that stands in for the set-up in a plain `make`.

.PHONY: requirements
requirements:
	@scripts/requirements "$(CC)" "$(PKG_CONFIG)" $(TOOL_PACKAGES) capstone

$(TOOL_OBJECTS): | requirements
# The library alone needs less, as in a cross build.
ifneq ($(filter all install check,$(or $(MAKECMDGOALS),all)),)
$(LIBRARY_OBJECTS) $(BENCH_HARNESS) $(BENCH_LOCKS): | requirements
endif
