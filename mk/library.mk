# libspinshim.so. It needs Capstone's headers, and libunwind's if they are there, but links neither.

TARGET_CPU := $(subst powerpc64le,ppc64le,$(firstword $(subst -, ,$(shell \
	$(CC) -dumpmachine 2>/dev/null))))
READER_SOURCES := $(wildcard profile/reader*.c)
PATCHER := interpose/platform/patch
BACKEND_SOURCES := $(wildcard backends/*.c backends/*/*.c)
LIBRARY_SOURCES := $(BACKEND_SOURCES) $(filter-out $(READER_SOURCES),$(wildcard profile/*.c)) \
	$(wildcard interpose/*.c interpose/*/*.c interpose/hosts/*/*.c interpose/record/*/*.c) \
	$(addprefix $(PATCHER)/,patch.c calls.c memo.c takeover.c pages.c decoder.c) \
	$(firstword $(wildcard $(PATCHER)/$(TARGET_CPU).c) $(PATCHER)/generic.c)
LIBRARY_OBJECTS := $(LIBRARY_SOURCES:%.c=$(BUILD)/library-objects/%.o)

CAPSTONE_CFLAGS ?= -isystem $(patsubst %/capstone,%,$(shell $(PKG_CONFIG) --variable=includedir \
	capstone))/capstone

# Cancellation and exceptions unwind through the hooks, so the tables are not optional.
LIBRARY_CFLAGS = -fPIC -fvisibility=hidden -fasynchronous-unwind-tables -fno-plt $(CAPSTONE_CFLAGS) \
	-include interpose/platform/substitutes.h -DIN_LIBRARY

# The library exports a syscall(), which its own calls must not reach.
LIBRARY_CFLAGS += -Dsyscall=own_syscall

# gcc would clear the small structures of each wait with `rep stos`, which is slow to start.
SHORT_CLEARS := -mmemset-strategy=unrolled_loop:512:noalign,libcall:-1:noalign
SHORT_CLEARS := $(shell $(CC) $(SHORT_CLEARS) -E -xc /dev/null >/dev/null 2>&1 && echo $(SHORT_CLEARS))
LIBRARY_CFLAGS += $(SHORT_CLEARS)

# -z now keeps the lazy binder off lock paths.
LIBRARY_LDFLAGS := -shared -static-libgcc -Wl,-soname,libspinshim.so,-z,now,-z,relro,-z,nodelete \
	-Wl,-z,defs,--exclude-libs,ALL
ifeq ($(TARGET_CPU),x86_64)
LIBRARY_LDFLAGS += -Wl,--version-script=interpose/exports.map
endif

# One build loads on every glibc from this one on; interpose/platform/substitutes.h says how.
OLDEST_GLIBC := 2.28

# Link-time optimisation would not see that this file's assembly hides its functions.
$(BUILD)/library-objects/interpose/platform/substitutes.o: LIBRARY_CFLAGS += -fno-lto

# Link-time optimisation drops this file's symbol versions without a word.
$(BUILD)/library-objects/interpose/hosts/pthread/cond.o: LIBRARY_CFLAGS += -fno-lto

# Nor does it see the functions that these files define in assembly.
$(patsubst %,$(BUILD)/library-objects/interpose/%.o,hosts/futex/syscall hosts/libc/plugins \
	hosts/libc/threads platform/patch/takeover): LIBRARY_CFLAGS += -fno-lto

.PHONY: library
all: library
library: $(BUILD)/libspinshim.so

$(BUILD)/libspinshim.so: $(LIBRARY_OBJECTS) interpose/exports.map
	$(CC) $(CFLAGS) $(LDFLAGS) $(LIBRARY_LDFLAGS) -o $@ $(LIBRARY_OBJECTS)
	@scripts/check-glibc $(OLDEST_GLIBC) $@ || [ -z '$(WERROR)' ]
	@[ $(TARGET_CPU) != x86_64 ] || grep -qa libunwind-x86_64.so $@ || \
		echo 'Built without libunwind: SPINSHIM_UNWINDER=libunwind falls back on the built-in walker'

# The flags above change what the code means, so a change here rebuilds it.
$(BUILD)/library-objects/%.o: %.c mk/library.mk
	@mkdir -p $(@D)
	$(COMPILE) $(CPPFLAGS) $(CFLAGS) $(LIBRARY_CFLAGS) -c -o $@ $<

# Where scripts/set-up puts libunwind's headers when it cannot install their package.
BASE_CFLAGS += -idirafter .headers
$(BUILD)/library-objects/interpose/record/stacks/libunwind.o: $(wildcard .headers/*.h)
