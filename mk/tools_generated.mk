# What the output formats need generated: pprof's encoder, and the HTML page's style and script.
# Its name sorts after tools.mk, whose list of objects it adds to.

PROTOC_C ?= protoc-c
GENERATED := $(BUILD)/generated
PAGE_HEADERS := $(GENERATED)/page.css.h $(GENERATED)/page.js.h
GENERATED_HEADERS += $(GENERATED)/pprof.pb-c.h $(PAGE_HEADERS)
BASE_CFLAGS += -isystem $(GENERATED)

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: tools/formats/%.proto | requirements
	@mkdir -p $(@D)
	$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

$(GENERATED)/pprof.pb-c.o: $(GENERATED)/pprof.pb-c.c
	$(CC) $(TOOL_CFLAGS) -I$(GENERATED) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

# The file's bytes, as the inside of an array's initialiser.
$(PAGE_HEADERS): $(GENERATED)/%.h: tools/html/%
	@mkdir -p $(@D)
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

TOOL_OBJECTS += $(GENERATED)/pprof.pb-c.o
$(BUILD)/spinshim: $(GENERATED)/pprof.pb-c.o
$(BUILD)/tool-objects/tools/formats/pprof.o: $(GENERATED)/pprof.pb-c.h
$(BUILD)/tool-objects/tools/html/page.o: $(PAGE_HEADERS)
