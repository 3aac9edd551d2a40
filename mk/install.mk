# Installing, and the packages that are made from it.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
DATADIR ?= $(PREFIX)/share
INSTALL ?= install
LDCONFIG ?= ldconfig
# What runs the built command, for its --help: an emulator, in a cross build.
EMULATOR ?=

INSTALLED_COMMAND = $(DESTDIR)$(BINDIR)/spinshim
INSTALLED_LIBRARY = $(DESTDIR)$(LIBDIR)/libspinshim.so
INSTALLED_WORKER = $(DESTDIR)$(LIBDIR)/spinshim/spinshim-bench
INSTALLED_MANUAL = $(DESTDIR)$(DATADIR)/man/man1/spinshim.1
INSTALLED_COMPLETION = $(DESTDIR)$(DATADIR)/bash-completion/completions/spinshim
INSTALLED_SERVICE = $(DESTDIR)$(PREFIX)/lib/systemd/system/spinshim.service
INSTALLED_DOCS = $(DESTDIR)$(DATADIR)/doc/spinshim

# The command knows LIBDIR relative to itself, so a new PREFIX needs no new build, and an
# installed tree can be moved.
RELATIVE_LIBDIR = $(shell realpath -ms --relative-to='$(BINDIR)' '$(LIBDIR)')
$(BUILD)/tool-objects/tools/cli/preload.o: $(BUILD)/libdir
$(BUILD)/tool-objects/tools/cli/preload.o: BASE_CFLAGS += -DSPINSHIM_LIBDIR='"$(RELATIVE_LIBDIR)"'
$(BUILD)/libdir: ALWAYS
	@mkdir -p $(@D)
	@echo '$(RELATIVE_LIBDIR)' | cmp -s - $@ || echo '$(RELATIVE_LIBDIR)' > $@

$(BUILD)/spinshim.1: packaging/spinshim.1.in packaging/make-manual docs/settings.md \
		$(BUILD)/spinshim
	packaging/make-manual $< $(EMULATOR) $(BUILD)/spinshim > $@

# By renaming, so that a program that starts meanwhile never loads half a library.
install_as = $(INSTALL) -D -m $(1) $(2) '$(3).new' && mv -f '$(3).new' '$(3)'

# The loader finds a bare LD_PRELOAD=libspinshim.so through the cache that ldconfig writes.
with_sbin = PATH="$$PATH:/usr/sbin:/sbin"
refresh_loader = $(if $(DESTDIR),:,[ "$$(id -u)" != 0 ] || $(with_sbin) $(LDCONFIG))

.PHONY: ALWAYS install uninstall deb rpm dist

install: all $(BUILD)/spinshim.1 ## install under PREFIX (/usr/local); honours DESTDIR
	$(call install_as,644,$(BUILD)/libspinshim.so,$(INSTALLED_LIBRARY))
	$(call install_as,755,$(BUILD)/spinshim-bench,$(INSTALLED_WORKER))
	$(call install_as,755,$(BUILD)/spinshim,$(INSTALLED_COMMAND))
	$(INSTALL) -D -m 644 $(BUILD)/spinshim.1 '$(INSTALLED_MANUAL)'
	$(INSTALL) -D -m 644 packaging/completion.bash '$(INSTALLED_COMPLETION)'
	sed 's|@BINDIR@|$(BINDIR)|' packaging/spinshim.service.in | \
		$(INSTALL) -D -m 644 /dev/stdin '$(INSTALLED_SERVICE)'
	$(INSTALL) -D -m 644 -t '$(INSTALLED_DOCS)' LICENSE README.md CHANGELOG.md
	for file in $$(find docs examples -type f); do \
		$(INSTALL) -D -m 644 $$file '$(INSTALLED_DOCS)'/$$file || exit; done
	$(refresh_loader)
ifndef DESTDIR
	@$(with_sbin) $(LDCONFIG) -p | grep -qF '=> $(INSTALLED_LIBRARY)' || \
		[ '$(LIBDIR)' -ef /lib ] || \
		echo 'The loader does not search $(LIBDIR): use LD_PRELOAD=$(INSTALLED_LIBRARY)'
endif

uninstall: ## remove what install put under PREFIX
	rm -f '$(INSTALLED_COMMAND)' '$(INSTALLED_LIBRARY)' '$(INSTALLED_WORKER)' \
		'$(INSTALLED_MANUAL)' '$(INSTALLED_COMPLETION)' '$(INSTALLED_SERVICE)'
	rm -rf '$(INSTALLED_DOCS)'
	[ ! -d '$(DESTDIR)$(LIBDIR)/spinshim' ] || \
		rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(LIBDIR)/spinshim'
	$(refresh_loader)

# A build folder of its own, because Debian's LIBDIR is compiled into the command.
DEB_BUILD = $(BUILD)/deb
deb: ## install missing packages and make build/spinshim_VERSION_ARCH.deb
	@scripts/set-up build deb
	rm -rf $(DEB_BUILD)/root
	$(MAKE) $(SUBMAKE_FLAGS) install BUILD=$(DEB_BUILD) DESTDIR=$(DEB_BUILD)/root PREFIX=/usr \
		LIBDIR=/usr/lib/$$(dpkg-architecture --query DEB_HOST_MULTIARCH)
	packaging/make-deb $(DEB_BUILD)/root $(VERSION) $(BUILD)

RPM_BUILD = $(BUILD)/rpm
rpm: ## install missing packages and make build/spinshim-VERSION-1.ARCH.rpm
	@scripts/set-up build rpm
	rm -rf $(RPM_BUILD)/root
	$(MAKE) $(SUBMAKE_FLAGS) install BUILD=$(RPM_BUILD) DESTDIR=$(RPM_BUILD)/root PREFIX=/usr \
		LIBDIR=/usr/lib64
	packaging/make-rpm $(RPM_BUILD)/root $(VERSION) $(BUILD)

dist: ## make build/spinshim-VERSION.tar.gz from the last commit
	@[ -e .git ] || { echo 'make dist needs a git checkout' >&2; exit 1; }
	@git diff --quiet HEAD || echo 'make dist: uncommitted changes are left out' >&2
	@mkdir -p $(BUILD)
	git archive --prefix=spinshim-$(VERSION)/ -o $(BUILD)/spinshim-$(VERSION).tar.gz HEAD
