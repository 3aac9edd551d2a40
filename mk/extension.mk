# The PostgreSQL extension, for the server that PG_CONFIG names. extension/Makefile does the work.

PG_CONFIG ?= pg_config
PG_MAJOR = $(shell $(PG_CONFIG) --version 2>/dev/null | sed 's/[^0-9]*\([0-9]*\).*/\1/')
PG_MODULES = $(DESTDIR)$(shell $(PG_CONFIG) --pkglibdir)
EXTENSION_BUILD = $(BUILD)/extension/$(PG_MAJOR)
# The compiler that built the server may be missing here, so ours takes its place.
PGXS_MAKE = $(MAKE) $(SUBMAKE_FLAGS) -C $(EXTENSION_BUILD) -f $(CURDIR)/extension/Makefile \
	PG_CONFIG='$(PG_CONFIG)' CC='$(CC)' COPT='$(WERROR)' \
	DESTDIR='$(if $(DESTDIR),$(abspath $(DESTDIR)))'

.PHONY: extension install-extension uninstall-extension deb-extension rpm-extension

extension: ## build the PostgreSQL extension; PG_CONFIG=... picks the server
	@[ -f "$$($(PG_CONFIG) --pgxs 2>/dev/null)" ] && \
		[ -f "$$($(PG_CONFIG) --includedir-server)/postgres.h" ] || { \
		echo "'$(PG_CONFIG)' leads to no server headers: install postgresql-server-dev-NN," \
			"or set PG_CONFIG" >&2; exit 1; }
	@[ $(PG_MAJOR) -ge 14 ] || { \
		echo "The extension needs PostgreSQL 14 or later, not $(PG_MAJOR)" >&2; exit 1; }
	@mkdir -p $(EXTENSION_BUILD)
	+$(PGXS_MAKE)

# With the library beside the module, either name works in shared_preload_libraries. Packages put a
# link to the installed library there instead, by setting EXTENSION_LIBRARY.
install-extension: extension $(if $(EXTENSION_LIBRARY),,library) ## install it into that server
	+$(PGXS_MAKE) install
ifdef EXTENSION_LIBRARY
	ln -sfr '$(DESTDIR)$(EXTENSION_LIBRARY)' '$(PG_MODULES)/libspinshim.so'
else
	$(call install_as,644,$(BUILD)/libspinshim.so,$(PG_MODULES)/libspinshim.so)
endif

uninstall-extension: extension ## remove what install-extension put there
	+$(PGXS_MAKE) uninstall
	rm -f '$(PG_MODULES)/libspinshim.so'

deb-extension: ## make build/postgresql-NN-spinshim_VERSION_ARCH.deb
	rm -rf $(EXTENSION_BUILD)/root
	$(MAKE) $(SUBMAKE_FLAGS) install-extension DESTDIR=$(EXTENSION_BUILD)/root \
		EXTENSION_LIBRARY=/usr/lib/$$(dpkg-architecture --query DEB_HOST_MULTIARCH)/libspinshim.so
	extension/make-deb $(EXTENSION_BUILD)/root $(PG_MAJOR) $(VERSION) $(BUILD)

rpm-extension: ## make build/spinshim-postgresqlNN-VERSION-1.ARCH.rpm
	rm -rf $(EXTENSION_BUILD)/root
	$(MAKE) $(SUBMAKE_FLAGS) install-extension DESTDIR=$(EXTENSION_BUILD)/root \
		EXTENSION_LIBRARY=/usr/lib64/libspinshim.so
	packaging/make-rpm $(EXTENSION_BUILD)/root $(VERSION) $(BUILD) $(PG_MAJOR)
