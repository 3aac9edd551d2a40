# aarch64 and ppc64le under qemu-user. The tests build for each CPU into $(BUILD)/cross, once they
# have fetched its libraries.

.PHONY: cross
cross: ## install missing packages, and test the aarch64 and ppc64le builds under emulation
	@scripts/set-up build cross
	@$(MAKE) $(SUBMAKE_FLAGS) all
	SPINSHIM_BUILD=$(abspath $(BUILD)) $(PYTHON) tests/run.py --tier cross $(TESTS)
