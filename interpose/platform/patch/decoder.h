/* Capstone, loaded privately and only while there is something to patch. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_PATCH_DECODER_H
#define SPINSHIM_INTERPOSE_PLATFORM_PATCH_DECODER_H

#include <capstone.h>
#include <stdbool.h>

struct decoder {
    const char *obstacle;
    void *library;
    csh handle;
    cs_insn *instruction;
    __typeof__(cs_disasm_iter) *decode;
    __typeof__(cs_free) *free;
    __typeof__(cs_close) *close;
};

/* Loads a zeroed decoder, once. Returns NULL, or why there is none. Close it either way. */
const char *decoder_open(struct decoder *decoder, cs_arch arch, cs_mode mode);
void decoder_close(struct decoder *decoder);

/* The instruction at `address`, valid until the next call; NULL if there is none before `end`. */
const cs_insn *decode(struct decoder *decoder, uintptr_t address, uintptr_t end);

#endif
