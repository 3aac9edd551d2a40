# The ledger needs one function of the profile model; the linker drops the rest.
UNIT_ledger := tools/metrics/ledger.c tools/metrics/account.c tools/model/model.c \
	tools/cli/text.c tools/cli/memory.c -ljansson -ffunction-sections -Wl,--gc-sections
