# The PostgreSQL extension, for the server that PG_CONFIG names. `make extension` at the top runs
# this in a build folder. It needs libspinshim.so at run time, beside it or where the loader looks.

EXTENSION_SOURCE := $(patsubst %/,%,$(dir $(abspath $(firstword $(MAKEFILE_LIST)))))
SPINSHIM_SOURCE := $(patsubst %/,%,$(dir $(EXTENSION_SOURCE)))
SOURCES := $(wildcard $(addprefix $(SPINSHIM_SOURCE)/,extension/*.c profile/analysis/*.c \
	profile/reader*.c $(addprefix profile/,interval.c schema.c shapes.c folder.c server.c control.c) \
	$(addprefix backends/,catalogue.c spec.c words.c)))

VPATH = $(EXTENSION_SOURCE)
MODULE_big = spinshim
OBJS = $(SOURCES:$(SPINSHIM_SOURCE)/%.c=objects/%.o)
EXTENSION = spinshim
DATA = spinshim--1.0.sql spinshim--1.0--1.1.sql
EXTRA_CLEAN = $(OBJS:.o=.d)

PG_CPPFLAGS += -iquote $(SPINSHIM_SOURCE)
# The server opens modules with RTLD_GLOBAL, so only what it calls may be exported.
SHLIB_LINK = -Wl,--version-script=$(EXTENSION_SOURCE)/exports.map
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# The server's warnings may be known only to the compiler that built it.
override CFLAGS := $(filter-out -W%,$(CFLAGS)) -std=gnu11 -Wall -Wmissing-prototypes $(COPT)

objects/%.o: $(SPINSHIM_SOURCE)/%.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJS:.o=.d)
