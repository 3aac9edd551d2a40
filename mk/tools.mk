# The spinshim command.

TOOL_PACKAGES := libdw libelf jansson zlib libpcre2-8 ncursesw libprotobuf-c libmicrohttpd
TOOL_SOURCES := $(wildcard tools/*.c tools/*/*.c tools/*/*/*.c) $(READER_SOURCES) \
	$(addprefix backends/,catalogue.c spec.c words.c) \
	$(addprefix profile/,schema.c folder.c server.c control.c)
TOOL_OBJECTS := $(TOOL_SOURCES:%.c=$(BUILD)/tool-objects/%.o)
# libstdc++ is there for its demangler, and libiberty for Rust's. A build can do without the second.
IBERTY := $(if $(filter /%,$(shell $(CC) -print-file-name=libiberty.a 2>/dev/null)),-liberty)
IBERTY_CFLAGS := $(if $(IBERTY),-DHAVE_LIBIBERTY)
TOOL_CFLAGS = $(shell $(PKG_CONFIG) --cflags $(TOOL_PACKAGES)) $(IBERTY_CFLAGS)
TOOL_LIBS = $(shell $(PKG_CONFIG) --libs $(TOOL_PACKAGES)) -lstdc++ $(IBERTY) -ldl -lm

all: $(BUILD)/spinshim

$(BUILD)/spinshim: $(TOOL_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(TOOL_LIBS)

$(BUILD)/tool-objects/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(TOOL_CFLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

# What the output formats need generated: pprof's encoder, and the HTML page's style and script.

PROTOC_C ?= protoc-c
GENERATED := $(BUILD)/generated
PAGE_HEADERS := $(GENERATED)/page.css.h $(GENERATED)/page.js.h
GENERATED_HEADERS += $(GENERATED)/pprof.pb-c.h $(PAGE_HEADERS)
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

TOOL_OBJECTS += $(GENERATED)/pprof.pb-c.o
$(BUILD)/spinshim: $(GENERATED)/pprof.pb-c.o
$(BUILD)/tool-objects/tools/show/pprof.o: $(GENERATED)/pprof.pb-c.h
$(BUILD)/tool-objects/tools/show/html_page.o: $(PAGE_HEADERS)
