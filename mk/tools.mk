# The spinshim command.

TOOL_PACKAGES := libdw libelf jansson zlib libpcre2-8 ncursesw libprotobuf-c libmicrohttpd
TOOL_SOURCES := $(wildcard tools/*.c tools/*/*.c) backends/catalogue.c backends/spec.c \
	backends/words.c profile/layout.c profile/folder.c profile/reader.c profile/control.c
TOOL_OBJECTS := $(TOOL_SOURCES:%.c=$(BUILD)/tool-objects/%.o)
TOOL_CFLAGS = $(shell $(PKG_CONFIG) --cflags $(TOOL_PACKAGES))
# libstdc++ is there for its demangler.
TOOL_LIBS = $(shell $(PKG_CONFIG) --libs $(TOOL_PACKAGES)) -lstdc++ -lm

all: $(BUILD)/spinshim

$(BUILD)/spinshim: $(TOOL_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(TOOL_LIBS)

$(BUILD)/tool-objects/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(TOOL_CFLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<
