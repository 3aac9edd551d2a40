# Static checks. A file that has passed clang-tidy is not read again until it or a header changes.

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy

# Not `git ls-files`: a release archive has no repository.
TREE := $(patsubst ./%,%,$(shell find . \( -name '.?*' ! -name .ci -o -name __pycache__ \
	-o -path ./build -o -path './$(BUILD)' \) -prune -o -type f -print))
LINTED = $(or $(FILES),$(TREE))
LINTED_C = $(filter %.c %.h %.cc,$(LINTED))
LINTED_PYTHON = $(filter-out tests/%,$(filter %.py,$(LINTED)))
LINTED_SHELL = $(shell grep -lE '^(.!/(usr/)?bin/(env )?(ba)?sh|. shellcheck shell=)' \
	$(filter-out %.py %.md,$(LINTED)) /dev/null)
TIDY_STAMPS := $(patsubst %,$(BUILD)/lint/tidy/%.ok,$(filter %.c,$(LINTED)))

POSTGRES_HEADERS = $(lastword $(shell ls -dv /usr/include/postgresql/*/server 2>/dev/null \
	|| pg_config --includedir-server))
TIDY_FLAGS = $(BASE_CFLAGS) $(patsubst -I%,-isystem%,$(TOOL_CFLAGS)) $(CAPSTONE_CFLAGS)
$(BUILD)/lint/tidy/tests/extension/%: TIDY_FLAGS += -isystem $(POSTGRES_HEADERS) -std=gnu11
$(BUILD)/lint/tidy/extension/%: TIDY_FLAGS += -isystem $(POSTGRES_HEADERS) -std=gnu11

COMPILER_LINTS := lint-gcc lint-clang
.PHONY: lint format lint-format lint-tidy lint-shell lint-python $(COMPILER_LINTS)

lint: ## install missing packages and run the static checks; FILES=... checks only those
	@scripts/set-up build lint
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going --output-sync lint-format lint-shell lint-python \
		lint-tidy $(if $(FILES),,$(COMPILER_LINTS))
	@echo "lint: clean"

format: ## lay out the C sources; FILES=... picks some
	@$(if $(LINTED_C),$(CLANG_FORMAT) -i $(LINTED_C))

lint-format:
	@$(if $(LINTED_C),$(CLANG_FORMAT) --dry-run --Werror $(LINTED_C),:)

lint-shell:
	@$(if $(LINTED_SHELL),shellcheck --external-sources $(LINTED_SHELL),:)

lint-python:
	@$(if $(LINTED_PYTHON),MYPYPATH=tests mypy --strict --allow-untyped-calls --no-error-summary \
		--follow-imports=silent --cache-dir=$(BUILD)/lint/mypy $(LINTED_PYTHON),:)

lint-tidy: $(TIDY_STAMPS)
	@:

# Generated headers come with the build. Without carets clang-tidy omits its count of the
# warnings that it hid in system headers.
$(BUILD)/lint/tidy/%.ok: % .clang-tidy $(filter %.h,$(TREE)) | $(GENERATED_HEADERS)
	@$(CLANG_TIDY) --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	@mkdir -p $(@D) && touch $@

lint-gcc: LINT_CXX := g++
lint-clang: LINT_CXX := clang++
$(COMPILER_LINTS): lint-%:
	@$(MAKE) -s BUILD=$(BUILD)/lint/$* CC=$* CXX=$(LINT_CXX) WERROR=-Werror test-programs
