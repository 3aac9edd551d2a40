.PHONY: demo pictures

demo: ## install missing packages, build, compare two backends and explain an incident in a scratch PostgreSQL
	@scripts/set-up build demo
	@echo "Building in $(BUILD)/"
	@$(MAKE) -s $(SUBMAKE_FLAGS) all
	@SPINSHIM_BUILD=$(abspath $(BUILD)) exec $(PYTHON) -m scripts.demo

pictures: ## install missing packages, and redraw docs/pictures; PICTURES="top flame ab page" picks some
	@scripts/set-up build demo pictures
	@$(MAKE) -s $(SUBMAKE_FLAGS) all
	@SPINSHIM_BUILD=$(abspath $(BUILD)) exec $(PYTHON) -m scripts.pictures $(PICTURES)
