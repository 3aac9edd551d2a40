# The spinshim command.

# From protobuf-c 1.5 on, protoc-c complains that protoc should be used.
PROTOC_C ?= $(if $(shell command -v protoc-gen-c >/dev/null && command -v protoc),protoc,protoc-c)

# For an optional library that is missing, or is named in WITHOUT, tools/without/NAME.c stands in
# for the sources that use it.
OPTIONAL_PACKAGES := ncursesw libprotobuf-c libmicrohttpd libpq
USES_ncursesw := $(addprefix tools/show/top/,draw.c panes.c screen.c site.c table.c)
USES_libprotobuf-c := tools/show/pprof.c
USES_libmicrohttpd := tools/commands/serve.c tools/serve/%
USES_libpq := tools/postgres/link.c
LEFT_OUT := $(sort $(filter $(OPTIONAL_PACKAGES),$(WITHOUT)) $(shell \
	for name in $(OPTIONAL_PACKAGES); do $(PKG_CONFIG) --exists $$name || echo $$name; done 2>/dev/null; \
	command -v $(PROTOC_C) >/dev/null || echo libprotobuf-c))

TOOL_PACKAGES := libdw libelf jansson sqlite3 zlib libpcre2-8 $(filter-out $(LEFT_OUT),$(OPTIONAL_PACKAGES))
TOOL_SOURCES := $(filter-out tools/without/% $(foreach name,$(LEFT_OUT),$(USES_$(name))), \
	$(wildcard tools/*.c tools/*/*.c tools/*/*/*.c)) $(LEFT_OUT:%=tools/without/%.c) \
	$(READER_SOURCES) \
	$(wildcard profile/analysis/*.c) \
	$(addprefix backends/,catalogue.c spec.c words.c) \
	$(addprefix profile/,interval.c schema.c shapes.c folder.c server.c control.c)
TOOL_OBJECTS := $(TOOL_SOURCES:%.c=$(BUILD)/tool-objects/%.o)
# libstdc++ is there for its demangler, and libiberty for Rust's. A build can do without the second.
IBERTY := $(if $(filter /%,$(shell $(CC) -print-file-name=libiberty.a 2>/dev/null)),-liberty)
IBERTY_CFLAGS := $(if $(IBERTY),-DHAVE_LIBIBERTY)
TOOL_CFLAGS = $(shell $(PKG_CONFIG) --cflags $(TOOL_PACKAGES)) $(IBERTY_CFLAGS)
TOOL_LIBS = $(shell $(PKG_CONFIG) --libs $(TOOL_PACKAGES)) -lstdc++ $(IBERTY) -ldl -lm

all: $(BUILD)/spinshim

$(BUILD)/spinshim: $(TOOL_OBJECTS) $(BUILD)/left-out
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $(filter %.o,$^) $(TOOL_LIBS)
	@$(foreach name,$(LEFT_OUT),echo 'Built without $(name): $(LOST_$(name))';)

LOST_ncursesw := `spinshim top` prints plain lines
LOST_libprotobuf-c := there is no pprof format
LOST_libmicrohttpd := there is no `spinshim serve`
LOST_libpq := reports of PostgreSQL have numbers in place of names

# So that installing a library later brings its feature.
$(BUILD)/left-out: ALWAYS
	@mkdir -p $(@D)
	@echo '$(LEFT_OUT)' | cmp -s - $@ || echo '$(LEFT_OUT)' > $@

$(BUILD)/tool-objects/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(TOOL_CFLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

# What the output formats need generated: pprof's encoder, and the HTML page's style and script.

GENERATED := $(BUILD)/generated
PAGE_HEADERS := $(GENERATED)/page.css.h $(GENERATED)/page.js.h
GENERATED_HEADERS += $(PAGE_HEADERS)
BASE_CFLAGS += -isystem $(GENERATED)

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: tools/show/%.proto | requirements
	@mkdir -p $(@D)
	$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

$(GENERATED)/pprof.pb-c.o: $(GENERATED)/pprof.pb-c.c
	$(CC) $(TOOL_CFLAGS) -I$(GENERATED) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

# The file's bytes, as the inside of an array's initialiser.
$(PAGE_HEADERS): $(GENERATED)/%.h: tools/show/%
	@mkdir -p $(@D)
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

$(BUILD)/tool-objects/tools/serve/routes.o: $(BUILD)/left-out
ifeq ($(filter libprotobuf-c,$(LEFT_OUT)),)
GENERATED_HEADERS += $(GENERATED)/pprof.pb-c.h
TOOL_OBJECTS += $(GENERATED)/pprof.pb-c.o
$(BUILD)/spinshim: $(GENERATED)/pprof.pb-c.o
else
$(BUILD)/tool-objects/tools/serve/routes.o: BASE_CFLAGS += -DWITHOUT_PROTOBUF
endif
$(BUILD)/tool-objects/tools/show/pprof.o: $(GENERATED)/pprof.pb-c.h
$(BUILD)/tool-objects/tools/show/html_page.o: $(PAGE_HEADERS)
